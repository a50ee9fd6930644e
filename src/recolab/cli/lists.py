"""`recolab recommend` and `recolab similar`."""

import sys
import warnings
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from recolab.errors import FallbackWarning, InputError
from recolab.terminal import printable

if TYPE_CHECKING:
    import pandas as pd

    from recolab.recommender import Recommender

Model = Annotated[str, Argument(help="A saved model's folder, or an MLflow model URI.")]
Length = Annotated[int, Option("--k", "-k", help="The length of the list.")]
POPULAR = "so this is the fallback: the most popular items."


def recommend(
    model: Model,
    user: Annotated[str | None, Option(help="A user's id.")] = None,
    history: Annotated[
        str | None, Option(help="A new user's item ids, oldest first, with commas between them.")
    ] = None,
    k: Length = 10,
) -> None:
    """Print one user's best items: unseen ones, unless the model was trained with --allow-seen."""
    if (user is None) == (history is None):
        raise InputError("Pass either --user ID or --history a,b,c.")
    import pandas as pd

    from recolab.api import load
    from recolab.data.ids import as_ids

    recommender = load(model)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FallbackWarning)
        if history is None:
            table = recommender.recommend([user], k)
        else:
            items = [item.strip() for item in history.split(",") if item.strip()]
            table = recommender.recommend(history=pd.DataFrame({"item": items}), k=k)
    notes = [str(warning.message) for warning in caught if warning.category is FallbackWarning]
    if table["fallback"].any():
        if history is None and recommender.users.find(as_ids([user]))[0] < 0:
            cause = f"has not seen user {user}"
        elif recommender.task in recommender.model.serves_histories:
            cause = "knows nothing that goes with this history"
        else:
            cause = "cannot use a new user's history"
        notes.append(f"{recommender.name} {cause}, {POPULAR}")
    _show(recommender, table, "This user has already seen every item.", notes)


def similar(
    model: Model, item: Annotated[str, Option(help="An item's id.")], k: Length = 10
) -> None:
    """Print the items most like one."""
    from recolab.api import load
    from recolab.data.ids import as_ids, id_key

    recommender = load(model)
    table, notes = recommender.similar([item], k), []
    if recommender.items.find(as_ids(item))[0] < 0:
        notes.append(f"{recommender.name} has not seen item {item}, {POPULAR}")
    elif table["fallback"].any():
        notes.append(
            f"{recommender.name} cannot tell what is like this item, so this is the fallback: "
            "the items whose users overlap most or, with none, the most popular."
        )
    if title := recommender.titles.get(id_key(item)):
        notes.insert(0, f"Item {item} is {title}.")
    _show(recommender, table.assign(item=table["similar"]), "No item is like this one.", notes)


def _show(
    recommender: "Recommender", table: "pd.DataFrame", if_empty: str, notes: list[str]
) -> None:
    from recolab.data.ids import id_keys

    if recommender.provenance.simulated:
        notes.append("This model was trained on simulated data.")
    if recommender.provenance.held_out:
        notes.append("This model has not seen its run's test rows; recolab.fit trains on all rows.")
    shown = table[["rank", "item", "score", "fallback"]]
    if recommender.titles:
        shown.insert(2, "title", id_keys(table["item"]).map(recommender.titles).fillna(""))
    print(
        printable(
            if_empty if table.empty else shown.to_string(index=False, float_format="{:.4f}".format)
        )
    )
    for note in notes:
        print(printable(f"Note: {note}"), file=sys.stderr)
