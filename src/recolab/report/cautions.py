"""The warnings beside one task's verdict, for the report and the terminal."""

from collections.abc import Iterator

import pandas as pd

from recolab.report.section import TaskSection
from recolab.report.wording import counted, listed

NOTABLE_SHARE = 0.1
FEWEST_USERS = 30
FEWEST_CLICKS = 30
SHORTEST_LOG = pd.Timedelta(days=2)


def cautions(section: TaskSection) -> list[str]:
    """Return the warnings that a reader should see before trusting this leaderboard."""
    split, test = section.split, f"the {section.task} test"
    fallback = section.leaderboard["fallback_share"].min()
    repeats = split["repeat_targets"] / split["rows"]["test"]
    unlisted = split["unlisted_targets"] / split["rows"]["test"]
    clicks = split.get("clicks", {})
    rarest = min((min(n, split["rows"][part] - n) for part, n in clicks.items()), default=None)
    row, metric = section.rows[section.chosen], section.metric
    seeds = row.get(f"{metric}_seed_sd", 0)
    half_width = (row[f"{metric}_high"] - row[f"{metric}_low"]) / 2
    cautions = {
        f"{fallback:.0%} of {test} is of users or items that are not in training, so no model "
        "could personalise it. With --users and --items, some models can "
        "answer from attributes.": fallback > NOTABLE_SHARE,
        f"{unlisted:.0%} of {test} is of items that are not in training, which no model can "
        "list. --items describes them, and --min-item-rows leaves rare items out.": (
            unlisted > NOTABLE_SHARE and section.task == "ranking" and split["name"] != "new-items"
        ),
        f"One part of the click split has only {rarest} rows of the rarer label, which is too "
        "few to tell models apart.": rarest is not None and rarest < FEWEST_CLICKS,
        f"{repeats:.0%} of {test} repeats an item that the user already had, and is not "
        "scored. If such items may be recommended again, pass --allow-seen.": (
            repeats > NOTABLE_SHARE and not split["allow_seen"]
        ),
        f"{section.chosen}'s seeds differ by more than another sample of users would. More "
        "--repeats would narrow the comparisons.": seeds > half_width / 2,
        "The 'last' split leaves the rest of a user's last basket in training, which favours "
        "sequence models. `--split last-basket` does not, but needs users with three baskets.": (
            split["parts_baskets"]
        ),
    }
    own = (
        text
        for name in section.rows
        if name in section.own
        for text in _cautions_on_own(section, name)
    )
    found = (text for text, holds in cautions.items() if holds)
    return [*_too_little_time(section), *_too_little_data(section), *own, *found]


def _too_little_time(section: TaskSection) -> Iterator[str]:
    if section.left_out:
        yield (
            f"The time budget left {listed(section.left_out)} out of {section.task}, so there may "
            "be a better model. A run with more time reuses the models that have finished."
        )
    if section.lacking_seeds:
        yield (
            f"There was no time or memory to try {listed(section.lacking_seeds)} with more seeds, "
            f"so a close call in {section.task} may be the luck of one seed."
        )


def is_thin(section: TaskSection) -> bool:
    return bool(section.split["users_evaluated"] < FEWEST_USERS)


def _too_little_data(section: TaskSection) -> Iterator[str]:
    tested = counted(section.split["users_evaluated"], section.unit)
    if not section.split["backtest"] or section.split["given_test"]:
        if is_thin(section):
            yield f"The {section.task} test has only {tested}, too few to tell models apart."
        return
    instead = (
        "`--split last` (or `last-basket`, if it has baskets) tests the latest events of every "
        "user instead, though training then sees other users' futures."
    )
    if section.split["anonymous"]:
        instead = (
            "`--split new-users` tests sessions from the whole log instead, in no order of time."
        )
    if (old := section.split["backtest"]["old_test_share"]) > NOTABLE_SHARE:
        yield (
            f"{old:.0%} of the {section.task} test is of rows from long before its window, since a "
            "basket is never parted and these last long. The models have seen what came after "
            "them. If that column is not an order or a visit, pass `--basket-col none`."
        )
    if section.span is not None and section.span < SHORTEST_LOG:
        yield f"The log covers under two days, which is too short for a sure backtest. {instead}"
    elif is_thin(section):
        yield (
            f"The log is too thin for a sure backtest: the {section.task} test has only {tested}. "
            f"{instead}"
        )


def _cautions_on_own(section: TaskSection, name: str) -> Iterator[str]:
    """Say how the rules of the comparison changed the user's lists."""
    counts = {
        "seen_removed": "items that their user already had were removed (return longer lists, "
        "or pass --allow-seen)",
        "non_candidates_removed": "items that no model could list were removed",
        "users_left_out": "test users had no list, and got the bestsellers",
    }
    row = section.rows[name]
    if changes := [f"{row[key]:,.0f} {text}" for key, text in counts.items() if row.get(key)]:
        yield f"In the lists of {name}, {'; '.join(changes)}."
    if not section.own[name] or section.split["given_test"]:
        return
    if backtest := section.split["backtest"]:
        cutoff = backtest["cutoff"].removesuffix("T00:00:00")
        yield (
            f"{name} scores too well if its lists were made after {cutoff}, when the test begins. "
            "Give the day on which they were made as --cutoff."
        )
    else:
        yield (
            f"recolab drew the test rows from the log, so {name} scores too well if its lists were "
            "made from that whole log. With --test, you can give it rows that came later."
        )
