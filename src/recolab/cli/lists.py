"""`recolab recommend` and `recolab similar`."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from recolab.cli.options import Length, Model, assignments
from recolab.errors import FallbackWarning, InputError
from recolab.terminal import printable
from recolab.types import Role

if TYPE_CHECKING:
    import pandas as pd

    from recolab.recommender import Recommender

Items = Annotated[Path | None, Option(help="A table of attributes of items that came later.")]
POPULAR = "so this is the fallback: the most popular items."


def recommend(
    model: Model,
    user: Annotated[str | None, Option(help="A user's id.")] = None,
    history: Annotated[
        str | None, Option(help="A new user's item ids, oldest first, with commas between them.")
    ] = None,
    attribute: Annotated[
        list[str] | None, Option(help="One of the user's, as in age=30. It may be repeated.")
    ] = None,
    context: Annotated[
        list[str] | None, Option(help="As in device=phone. It may be repeated.")
    ] = None,
    users: Annotated[
        Path | None, Option(help="A table of attributes of users who came later.")
    ] = None,
    items: Items = None,
    candidates: Annotated[str | None, Option(help="List only these item ids, as in a,b,c.")] = None,
    exclude: Annotated[str | None, Option(help="Never list these item ids, as in a,b,c.")] = None,
    k: Length = 10,
) -> None:
    """Print one user's best items: unseen ones, unless the model was trained with --allow-seen."""
    if (user is None) == (history is None) and (user is not None or not attribute):
        raise InputError("Pass either --user ID or --history a,b,c, or only --attribute age=30.")
    from recolab.api import load
    from recolab.data.ids import as_ids
    from recolab.ranking.lists import top_lists
    from recolab.ranking.request import Events, Request

    request = Request(
        [user],
        Events.chosen(_ids(history)) if history else None,
        assignments(attribute, "--attribute"),
        assignments(context, "--context"),
        _ids(candidates) if candidates else None,
        _ids(exclude) if exclude else None,
    )
    with _noting_fallbacks() as notes:
        recommender = load(model).extend(users, items)
    name, scorer, number = recommender.name, recommender.scorer, recommender.users.find([user])
    queries, doubts = request.queries(recommender)
    notes += doubts
    table = recommender.listing(as_ids([user]), top_lists(scorer, queries, k), titles=True)
    unscored = ~scorer.can_score("item", recommender.items.find(table["item"]))
    if table["fallback"][~unscored].any():
        if history is not None and not scorer.serves_history:
            cause = "cannot use a new user's history"
        elif history is not None or scorer.can_score("user", number)[0]:
            cause = "knows nothing that goes with this history"
        elif scorer.queries(number).excluded:
            cause = f"knows only of items that user {user} rated low"
        elif number[0] < 0 and not attribute:
            cause = f"has not seen user {user}"
        else:
            cause = _why_not(recommender, "user")
        notes.append(f"{name} {cause}, {POPULAR}")
    if unscored.any():
        notes.append(f"{name} {_why_not(recommender, 'item')}, so it lists such items last.")
    empty = (
        "No candidate is left."
        if candidates or exclude
        else "This user has already seen every item."
    )
    _show(recommender, table, empty, notes)


def similar(
    model: Model,
    item: Annotated[str, Option(help="An item's id.")],
    items: Items = None,
    k: Length = 10,
) -> None:
    """Print the items most like one."""
    from recolab.api import load
    from recolab.data.ids import as_ids, id_key

    with _noting_fallbacks() as notes:
        recommender = load(model).extend(items=items)
    table, number = (
        recommender.similar([item], k, titles=True),
        recommender.items.find(as_ids(item)),
    )
    if number[0] < 0:
        notes.append(f"{recommender.name} has not seen item {item}, {POPULAR}")
    elif not recommender.scorer.can_score("item", number)[0]:
        notes.append(f"{recommender.name} {_why_not(recommender, 'item')}, {POPULAR}")
    elif table["fallback"][_scored(table)].any():
        notes.append(
            f"{recommender.name} cannot tell what is like this item, so this is the fallback: "
            "the items whose users overlap most or, with none, the most popular."
        )
    if title := recommender.titles.get(id_key(item)):
        notes.insert(0, f"Item {item} is {title}.")
    _show(recommender, table.assign(item=table["similar"]), "No item is like this one.", notes)


def _ids(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


@contextmanager
def _noting_fallbacks() -> Iterator[list[str]]:
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FallbackWarning)
        yield notes
    notes += [str(warning.message) for warning in caught if warning.category is FallbackWarning]


def _why_not(recommender: "Recommender", role: Role) -> str:
    if role in recommender.features:
        return f"cannot score {role}s with no attribute that it knows"
    if role in recommender.model.traits.learns_from:
        return f"was trained without attributes of {role}s"
    return f"cannot score a new {role} from attributes"


def _show(
    recommender: "Recommender", table: "pd.DataFrame", if_empty: str, notes: list[str]
) -> None:
    notes += recommender.provenance.notes
    shown = table[["rank", "item", "title", "score", "fallback"]].fillna({"title": ""})
    shown = shown.assign(score=shown["score"].where(_scored(table)))
    shown = shown if recommender.titles else shown.drop(columns="title")
    text = shown.to_string(index=False, float_format="{:.4f}".format, na_rep="")
    print(printable(if_empty if table.empty else text))
    for note in notes:
        print(printable(f"Note: {note}"), file=sys.stderr)


def _scored(table: "pd.DataFrame") -> "pd.Series":
    from recolab.ranking.scorer import LAST_PLACE

    return table["score"] > LAST_PLACE
