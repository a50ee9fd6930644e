"""The verdict on one task and the warnings beside it, for the report and the terminal."""

from collections.abc import Iterator

from recolab.evaluation.significance import BETTER, KEEP, SWITCH, WORSE, against_incumbent
from recolab.report.section import TaskSection
from recolab.report.wording import duration, figure, listed, metric_title, short, signed

NOTABLE_SHARE = 0.1
FEWEST_USERS = 30
FEWEST_CLICKS = 30


def decision(section: TaskSection) -> dict[str, str]:
    """Return the verdict's sentences, by their headings."""
    metric, row = section.metric.name, section.rows[section.chosen]
    interval = " to ".join(figure(row[f"{metric}_{end}"]) for end in ("low", "high"))
    sentences = {
        "Against your system": _against_incumbent(section),
        "Chosen": f"{section.chosen}, the best on validation. Its test {metric_title(metric)} is "
        f"{figure(row[metric])} (95% interval {interval}).",
        "Against the baseline": _gain(section),
        "Not clearly worse": _others(section),
        "Cheapest of those": _cheapest(section),
    }
    return {heading: text for heading, text in sentences.items() if text}


def _against_incumbent(section: TaskSection) -> str:
    if name := section.failed_incumbent:
        return f"There is no verdict, because {name} failed."
    if not (found := against_incumbent(section.leaderboard)) or not (own := section.incumbent):
        return ""
    verdict, other, metric = found[0], section.rows[found[1]], section.metric.name
    name, challenger = own["model"], other["model"]
    opening = {
        SWITCH: f"Switch to {challenger}. It is clearly better than {name}",
        KEEP: f"Keep what you have. {name} is clearly better than {challenger}",
    }.get(verdict, f"No clear difference between {name} and {challenger}")
    if other["standing"] == BETTER:
        opening = f"No clear difference. Validation favours {name}, and the test {challenger}"
    # A lead is over the chosen entry, which is one of these two.
    gain = [other[end] for end in ("lead", "lead_low", "lead_high")]
    if not own["chosen"]:
        gain = [0 - own[end] for end in ("lead", "lead_high", "lead_low")]
    change, low, high = gain if gain[0] >= 0 else (-gain[0], -gain[2], -gain[1])
    return (
        f"{opening}. In test {metric_title(metric)}, {challenger} has {figure(other[metric])} and "
        f"{name} has {figure(own[metric])}, so changing would {'lose' if gain[0] < 0 else 'gain'} "
        f"{figure(change)} (95% interval {figure(low)} to {figure(high)})."
    )


def _gain(section: TaskSection) -> str:
    if not (row := section.baseline):
        return ""
    if row["model"] == section.chosen:
        alone = len(section.rows) == 1
        return "It is the baseline" + ("." if alone else ": no model beat it on validation.")
    score, gain = row[section.metric.name], -row["lead"]
    how = {WORSE: f"{gain / abs(score):.1%} better" if score else "Better", BETTER: "Clearly worse"}
    return (
        f"{how.get(row['standing'], 'Not clearly better')} than {row['model']}, which has "
        f"{figure(score)}. The gain is {signed(gain)} "
        f"({signed(-row['lead_high'])} to {signed(-row['lead_low'])})."
    )


def _others(section: TaskSection) -> str:
    if len(section.rows) == 1:
        return ""
    others, rows, metric = section.not_worse[1:], section.rows, section.metric
    text = f"{listed(others)}." if others else "Every other model is clearly worse."
    leader = max(rows, key=lambda model: metric.sign * rows[model][metric.name])
    if leader != section.chosen:
        how = "clearly" if rows[leader]["standing"] == BETTER else "within the noise"
        text += f" {leader} leads on the test rows, {how}; the test never chooses."
    return text


def _cheapest(section: TaskSection) -> str:
    costs, chosen = section.costs, section.chosen
    if len(models := [name for name in section.not_worse if name in section.models]) < 2:
        return ""
    to_train, to_serve = (
        min(models, key=lambda model: costs[model][cost])
        for cost in ("fit_seconds", "list_milliseconds")
    )
    text = f"{to_train}, which trains in {duration(costs[to_train]['fit_seconds'])}"
    if to_train != chosen:
        text += f" against {chosen}'s {duration(costs[chosen]['fit_seconds'])}"
        if (loss := -section.rows[to_train]["lead_low"]) > 0:
            text += (
                f", and could be up to {figure(loss)} worse in {metric_title(section.metric.name)}"
            )
    quick, usual = (costs[model]["list_milliseconds"] for model in (to_serve, to_train))
    if 2 * quick < usual:  # a smaller gap may be the clock's noise
        text += f". {to_serve} makes a list in {short(quick)} ms, and {to_train} in {short(usual)}"
    return f"{text}."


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
        "--repeats would narrow the comparisons.": seeds > half_width / 2,
        "The 'last' split leaves the rest of a user's last basket in training, which favours "
        "sequence models. --split last-basket does not, but needs users with three baskets.": (
            split["parts_baskets"]
        ),
    }
    own = (
        text
        for name in section.rows
        if name in section.own
        for text in _cautions_on_own(section, name)
    )
    return [*own, *(text for text, holds in cautions.items() if holds)]


def _cautions_on_own(section: TaskSection, name: str) -> Iterator[str]:
    """Say how the rules of the comparison changed the user's lists."""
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
            f"recolab drew the test rows from the log, so {name} scores too well if its lists were "
            "made from that whole log. With --test, you can give it rows that came later."
        )
