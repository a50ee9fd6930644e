"""Warnings about a split and its results."""

from collections.abc import Iterator

from recolab.evaluation.significance import BETTER
from recolab.report.section import TaskSection

NOTABLE_SHARE = 0.1
FEWEST_USERS = 30
FEWEST_CLICKS = 30


def cautions(section: TaskSection) -> list[str]:
    """What a reader should know before trusting this leaderboard."""
    split, test = section.split, f"the {section.task} test"
    fallback = section.leaderboard["fallback_share"].min()
    repeats = split["repeat_targets"] / split["rows"]["test"]
    unlisted = split["unlisted_targets"] / split["rows"]["test"]
    clicks = split.get("clicks", {})
    rarest = min((min(n, split["rows"][part] - n) for part, n in clicks.items()), default=None)
    row, metric = section.rows[section.chosen], section.metric
    seeds, reach = (
        row.get(f"{metric}_seed_sd", 0),
        (row[f"{metric}_high"] - row[f"{metric}_low"]) / 2,
    )
    baseline = section.baseline or {}
    cautions = {
        f"Too few users are in {test} to tell models apart: {split['users_evaluated']}.": (
            split["users_evaluated"] < FEWEST_USERS
        ),
        f"{section.chosen} is clearly worse than the baseline in {test}, so do not ship it on "
        f"this evidence. The {split['rows']['validation']:,} validation rows that chose it "
        "are too few, or unlike the test rows.": baseline.get("standing") == BETTER,
        f"{fallback:.0%} of {test} is of users or items that are not in training, so the "
        "baseline answered it for every model. With --users and --items, some models can "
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
        "--repeats would narrow the comparisons.": seeds > reach / 2,
        "The 'last' split leaves the rest of a user's last basket in training, which flatters "
        "sequence models. --split last-basket does not, but needs users with three baskets.": (
            split["parts_baskets"]
        ),
    }
    own = (text for name in section.rows if name in section.own for text in _own(section, name))
    return [*own, *(text for text, holds in cautions.items() if holds)]


def _own(section: TaskSection, name: str) -> Iterator[str]:
    """Say how the rules that every model meets changed the user's lists."""
    counts = {
        "seen_removed": "items that their user already had were removed (return longer lists, "
        "or pass --allow-seen)",
        "non_candidates_removed": "items that no model could list were removed",
        "users_left_out": "test users had no list, and got the popular items",
    }
    row = section.rows[name]
    if changes := [f"{row[key]:,.0f} {text}" for key, text in counts.items() if row.get(key)]:
        yield f"In the lists of {name}, {'; '.join(changes)}."
    if section.own[name] and not section.split["given_test"]:
        yield (
            f"recolab drew the test rows from the log, so {name} is flattered if its lists were "
            "made from that whole log. With --test, you can give it rows that came later."
        )
