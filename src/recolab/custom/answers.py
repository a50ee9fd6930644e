"""Checking what a user's function or table gives, and holding it to the rules that models meet.

`fallback` is the task's baseline, trained on the same rows. It knows the candidates and each user's
seen items, and answers whatever the user's code leaves out.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recolab.custom.functions import FunctionError
from recolab.data.ids import IdMap, id_hashes
from recolab.data.parsing.columns import some_of
from recolab.evaluation.lists import ListEvaluation
from recolab.evaluation.pairs import PairEvaluation
from recolab.ranking.trained import TrainedModel
from recolab.training.answers import answering, list_queries
from recolab.types import Ints, Role

EXAMPLES = 3


class Answers(NamedTuple):
    table: pd.DataFrame
    counts: dict[str, float]  # of what the rules removed or filled in


def checked_lists(given: Any, subject: str, items: IdMap, most_unknown: float) -> pd.DataFrame:
    """Return user, item and score, best first. `items` has every item that the data knows of."""
    if not isinstance(given, pd.DataFrame):
        raise FunctionError(
            f"{subject} returned a {type(given).__name__}. It must return a DataFrame with the "
            "columns user, item, and rank or score."
        )
    if given.empty:
        given = pd.DataFrame(columns=["user", "item", "score"])
    if "similar" in given and "user" not in given:  # related items, as `similar` returns them
        given = given.rename(columns={"item": "user", "similar": "item"})
    columns = list(map(str, given.columns))
    order = "rank" if "rank" in columns else "score"
    if any(columns.count(name) != 1 for name in ("user", "item", order)):
        raise FunctionError(
            f"{subject} has the wrong columns: {some_of(columns)}. Lists need one column each of "
            "user, item, and rank or score."
        )
    table = given[["user", "item"]].reset_index(drop=True)
    values = pd.to_numeric(given[order], errors="coerce").to_numpy(float, na_value=np.nan)

    def refuse(rows: Any, problem: str) -> None:
        if len(bad := table[rows]):
            pairs = (f"item {i} for user {u}" for u, i in bad.head(EXAMPLES).to_numpy())
            raise FunctionError(
                f"{subject} gave {problem}, in {len(bad):,} of {len(table):,} rows: "
                f"{'; '.join(pairs)}."
            )

    if table["item"].dtype == object and table["item"].map(pd.api.types.is_list_like).any():
        raise FunctionError(f'{subject} gave several items in one row. Use .explode("item").')
    refuse(table.isna().any(axis=1), "no user or no item")
    refuse(np.isnan(values), f"a {order} that is not a number")
    hashes = pd.DataFrame({name: id_hashes(table[name]) for name in table})
    refuse(hashes.duplicated(), "duplicates of an item in one user's list")
    if (unknown := items.find(table["item"]) < 0).sum() > most_unknown * len(table):
        refuse(unknown, "unknown items, which are neither in the log nor in the items' table")
    scores = -values if order == "rank" else values
    # Ties are broken as they are for models, so that the order of the rows favours no item.
    best_first = np.lexsort((hashes["item"], -scores))
    return pd.DataFrame(table.assign(score=scores).iloc[best_first])


def turns(
    evaluation: ListEvaluation, reads_history: bool
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame | None]]:
    """Yield the requests of each call, and their history.

    A function answers each user once in a call. A user's later request knows the answer to an
    earlier one, so it waits for a later call.
    """
    requests, history = evaluation.requests, evaluation.history
    if history is None or not reads_history:
        yield requests, None
        return
    for _, own in requests.groupby(requests.groupby("user").cumcount()):
        yield own, history[history["request"].isin(own.index)].reset_index(drop=True)


def by_request(
    lists: pd.DataFrame,
    subject: str,
    requests: pd.DataFrame,
    evaluation: ListEvaluation,
    fallback: TrainedModel,
) -> pd.DataFrame:
    """Give each of these requests its user's list. The column `index` is the request."""
    owners = IdMap(evaluation.user_ids).find(lists["user"])
    role: Role = "item" if evaluation.protocol.scenario == "related" else "user"
    is_known = (owners >= 0) | (fallback.catalogue.ids[role].find(lists["user"]) >= 0)
    if len(lists) and not is_known.any():
        raise FunctionError(
            f"{subject} has no list for any {role} of this data. Its {role}s look like "
            f"{lists['user'].iloc[0]}, and the data's like {requests['user'].iloc[0]}."
        )
    asking = pd.DataFrame({"index": requests.index, "user": evaluation.owners[requests.index]})
    return lists.assign(user=owners).merge(asking)


def listed(lists: pd.DataFrame, evaluation: ListEvaluation, fallback: TrainedModel) -> Answers:
    """Remove what a list may not hold, and give the fallback's to a request that has no list."""
    requests, own = evaluation.requests, lists.sort_values("index", kind="stable")
    if evaluation.candidates is not None:
        fallback = fallback.knowing("item", evaluation.candidates)
    rows, items = own["index"].to_numpy(np.int64), fallback.items.find(own["item"])
    queries = list_queries(fallback, evaluation)
    is_candidate = (items >= 0) & (True if queries.allowed is None else queries.allowed[items])

    def pairs(rows: Ints, items: Ints) -> Ints:
        return rows.astype(np.int64) * (len(fallback.items) + 1) + items

    is_seen = np.zeros(len(own), bool)
    for seen in filter(None, (fallback.scorer.seen(queries), queries.excluded)):
        is_seen |= np.isin(pairs(rows, items), pairs(seen.users, seen.items))
    kept = is_candidate & ~is_seen
    if queries.caps:
        offsets = np.searchsorted(rows, np.arange(len(queries) + 1))
        kept = queries.caps.allow(offsets, np.where(kept, items, -1))
    table = requests.iloc[rows[kept]].assign(
        item=fallback.items.ids[items[kept]].infer_objects(),
        rank=lambda table: table.groupby(level=0).cumcount() + 1,
        score=own["score"].to_numpy()[kept],
        fallback=False,
    )
    table = table[table["rank"] <= evaluation.length]
    if len(left_out := requests.index.difference(pd.Index(rows))):
        others = answering(fallback, evaluation)()
        others = others[others.index.isin(left_out)].assign(fallback=True)
        table = pd.concat([table, others]).sort_index(kind="stable")
    # Only what would have been shown is counted, since a longer list is meant to lose some.
    shown = own.groupby("index").cumcount().to_numpy() < evaluation.protocol.k
    counts = {
        "seen_removed": (is_seen & shown).sum(),
        "non_candidates_removed": (~kept & ~is_seen & shown).sum(),
        "users_left_out": requests["user"][left_out].nunique(),
    }
    return Answers(table, {name: float(count) for name, count in counts.items()})


def predicted(
    given: Any, subject: str, order: Ints, evaluation: PairEvaluation, fallback: TrainedModel
) -> Answers:
    """`given` has a number for each of the requests in `order`. NaN leaves one to the fallback."""
    if isinstance(given, pd.Series) and given.index.sort_values().equals(pd.RangeIndex(len(order))):
        given = given.sort_index()
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError):
        values = np.empty(())
    if values.shape not in ((len(order),), (len(order), 1)):
        found = f"the shape {values.shape}" if values.ndim else "something other than numbers"
        raise FunctionError(
            f"{subject} returned {found}. It must return one number for each of the "
            f"{len(order):,} rows of pairs."
        )
    values, is_click = values.ravel()[np.argsort(order)], fallback.task == "click"
    if len(bad := values[(values < 0) | (values > 1) if is_click else np.isinf(values)]):
        wanted = "a click probability is from 0 to 1" if is_click else "a rating is finite"
        raise FunctionError(f"{subject} returned {bad[0]:g}, and {wanted}.")
    if not is_click:
        values = np.clip(
            values, fallback.model.data.ratings.min(), fallback.model.data.ratings.max()
        )
    table, missing = answering(fallback, evaluation)(), np.isnan(values)
    values = np.where(missing, table["prediction"], values)
    return Answers(table.assign(prediction=values, fallback=missing), {})
