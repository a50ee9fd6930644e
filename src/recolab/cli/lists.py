"""`recolab recommend` and `recolab similar`."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from recolab.cli.options import (
    Exclude,
    Explain,
    Filter,
    Length,
    MaxPer,
    Model,
    assignments,
    id_list,
)
from recolab.data.rules import Rules
from recolab.errors import FallbackWarning, InputError
from recolab.terminal import printable
from recolab.types import Role

if TYPE_CHECKING:
    import pandas as pd

    from recolab.recommender import Recommender

Items = Annotated[Path | None, Option(help="A table of new items' attributes.")]
POPULAR = "so this is the fallback: the most popular items."


def recommend(
    model: Model,
    user: Annotated[str | None, Option(help="A user's id.")] = None,
    history: Annotated[
        str | None, Option(help="A new user's item ids, oldest first, with commas between them.")
    ] = None,
    attribute: Annotated[
        list[str] | None, Option(help="A user attribute, as in age=30. It may be repeated.")
    ] = None,
    context: Annotated[
        list[str] | None, Option(help="A context value, as in device=phone. It may be repeated.")
    ] = None,
    users: Annotated[Path | None, Option(help="A table of new users' attributes.")] = None,
    items: Items = None,
    candidates: Annotated[str | None, Option(help="List only these item ids, as in a,b,c.")] = None,
    exclude: Exclude = None,
    filter: Filter = None,
    max_per: MaxPer = None,
    explain: Explain = False,
    k: Length = 10,
) -> None:
    """Print one user's best items: unseen ones, unless the model was trained with --allow-seen."""
    if (user is None) == (history is None) and (user is not None or not attribute):
        raise InputError("Pass either --user ID or --history a,b,c, or only --attribute age=30.")
    from recolab.data.ids import as_ids
    from recolab.ranking.lists import top_lists
    from recolab.ranking.reasons import reasons
    from recolab.ranking.request import Events, Request
    from recolab.recommender import check_length

    events = Events.chosen(past) if (past := _ids(history)) else None
    profile, setting = assignments(attribute, "--attribute"), assignments(context, "--context")
    check_length(k)
    narrowing = _ids(candidates), id_list(exclude), Rules.of(filter, max_per)
    request = Request([user], events, profile, setting, *narrowing)
    recommender, notes = _load(model, users, items)
    name, scorer, number = recommender.name, recommender.scorer, recommender.users.find([user])
    queries, doubts = request.queries(recommender)
    notes += doubts + replace(request, history=None).unused(recommender, queries)
    lists = top_lists(scorer, queries, k)
    why = reasons(scorer, queries, lists, True, recommender.fallback_name) if explain else None
    table = recommender.listing(as_ids([user]), lists, True, why)
    unscored = ~scorer.can_score("item", recommender.items.find(table["item"]))
    if table["fallback"][~unscored].any():
        knows_user = scorer.can_score("user", number)[0] or queries.attributes.described[0]
        if history is not None and not scorer.serves_history:
            cause = "cannot use a new user's history"
        elif history is not None or knows_user:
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
    is_narrowed = candidates is not None or exclude or filter or recommender.rules
    empty = "No candidate is left." if is_narrowed else "This user has already seen every item."
    _show(recommender, table, empty, notes)


def similar(
    model: Model,
    item: Annotated[str, Option(help="An item's id.")],
    items: Items = None,
    exclude: Exclude = None,
    filter: Filter = None,
    max_per: MaxPer = None,
    k: Length = 10,
) -> None:
    """Print the items most similar to the given item."""
    from recolab.data.ids import id_key
    from recolab.ranking.lists import BY_OVERLAP, has_similarities

    recommender, notes = _load(model, None, items)
    with _noting(notes):
        table = recommender.similar(
            [item], k, exclude=id_list(exclude), filter=filter, max_per=max_per, titles=True
        )
    number = recommender.items.find([item])
    if number[0] < 0:
        notes.append(f"{recommender.name} has not seen item {item}, {POPULAR}")
    elif not recommender.scorer.can_score("item", number)[0]:
        notes.append(f"{recommender.name} {_why_not(recommender, 'item')}, {POPULAR}")
    elif table["fallback"][_scored(table)].any():
        notes.append(f"{recommender.name} cannot tell what is like this item, {POPULAR}")
    elif not has_similarities(recommender.scorer):
        notes.append(f"{recommender.name} {BY_OVERLAP}")
    if title := recommender.titles.get(id_key(item)):
        notes.insert(0, f"Item {item} is {title}.")
    _show(recommender, table.assign(item=table["similar"]), "No item is like this one.", notes)


def _ids(text: str | None) -> list[str] | None:
    return None if text is None else id_list([text])


def _load(model: str, users: Path | None, items: Path | None) -> tuple["Recommender", list[str]]:
    """Load a model with any new users and items, and return the notes from reading them."""
    from recolab.api import load

    with _noting(notes := list[str]()):
        return load(model).extend(users, items), notes


@contextmanager
def _noting(notes: list[str]) -> Iterator[None]:
    with warnings.catch_warnings(record=True, action="always", category=FallbackWarning) as caught:
        yield
    notes += [str(note.message) for note in caught if note.category is FallbackWarning]


def _why_not(recommender: "Recommender", role: Role) -> str:
    if role in recommender.features:
        return f"cannot score {role}s with no attribute that it knows"
    if role in recommender.model.traits.learns_from:
        return f"was trained without attributes of {role}s"
    return f"cannot score a new {role} from attributes"


def _show(
    recommender: "Recommender", table: "pd.DataFrame", if_empty: str, notes: list[str]
) -> None:
    notes += recommender.notes
    shown = table[["rank", "item", "title", "score", "fallback"]].fillna({"title": ""})
    shown = shown.assign(score=shown["score"].where(_scored(table)))
    shown = shown if recommender.titles else shown.drop(columns="title")
    if "because" in table:
        names = ([recommender.titles.get(str(n), str(n)) for n in own] for own in table["because"])
        shown["because"] = table["reason"].where(table["reason"].notna(), [*map("; ".join, names)])
    text = shown.to_string(index=False, float_format="{:.4f}".format, na_rep="")
    print(printable(if_empty if table.empty else text))
    for note in notes:
        print(printable(f"Note: {note}"), file=sys.stderr)


def _scored(table: "pd.DataFrame") -> "pd.Series":
    from recolab.ranking.scorer import LAST_PLACE

    return table["score"] > LAST_PLACE
