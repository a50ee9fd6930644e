"""The candidate against its alternatives in plain figures, and how sure the difference is."""

from typing import Any

import pandas as pd

from recolab.evaluation.significance import BETTER, WORSE
from recolab.report.cautions import is_thin
from recolab.report.glossary import deciding_meaning
from recolab.report.section import TaskSection
from recolab.report.wording import counted, figure, in_a_hundred, listed, metric_title, signed

Row = dict[Any, Any]

# Each has its metric, its name in a sentence, and its sign, which is 1 if higher is better.
PLAIN_FIGURES = {
    "ranking": [("revenue", "spend covered", 1), ("hit_rate", "lists with a hit", 1)],
    "rating": [("mae", "average error", -1)],
    "click": [("auc", "picking the clicked item", 1)],
}
LEVEL_SHARE = 0.01


def alternatives(section: TaskSection) -> dict[str, str]:
    """Return the entries that the candidate is set against, each with its role.

    They are the incumbent and the strongest baseline. If the candidate is that baseline, the
    best of the other entries on the test stands in, since a weaker one would flatter it.
    """
    candidate, roles = section.candidate["model"], {}
    if section.incumbent:
        roles[section.incumbent["model"]] = "your system"
    if (baseline := section.baseline) and baseline["model"] != candidate:
        roles.setdefault(baseline["model"], "the strongest baseline")
    elif best := section.best(name for name in section.rows if name != candidate):
        role = "your own entry" if best["model"] in section.own else "the best trained model"
        role = "the next best baseline" if best["model"] in section.baselines else role
        roles.setdefault(best["model"], role)
    roles.pop(candidate, None)
    return roles


def plain_gain(section: TaskSection) -> str:
    name, roles = section.candidate["model"], alternatives(section)
    rows = [section.rows[each] for each in (name, *roles)]

    def against(figures: list[str], with_roles: bool = True) -> str:
        others = [
            f"{amount} with {other}" + (f" ({role})" if with_roles else "")
            for amount, (other, role) in zip(figures[1:], roles.items(), strict=True)
        ]
        return f", against {listed(others)}" if others else ""

    if section.task == "rating":
        errors = [f"{row['mae']:.3f}" for row in rows]
        return (
            f"With {name}, a predicted rating was off by {errors[0]} on average{against(errors)}."
        )
    if section.task == "click":
        wins = in_a_hundred([row["auc"] for row in rows])
        return (
            f"Given one item that was clicked and one that was not, {name} picked the clicked one "
            f"{wins[0]} times in 100{against(wins)}."
        )
    hit_rate = str(section.column("hit_rate"))
    hits = in_a_hundred([row[hit_rate] for row in rows])
    found = _hits(section, hits[0], hit_rate.rpartition("_")[2])
    text = f"With {name}, {found}{against(hits)}."
    if revenue := section.column("revenue"):
        sums = [f"{row[revenue]:,.2f}" for row in rows]
        text += (
            f" The lists covered {sums[0]} of spend per {section.unit}{against(sums, False)}. "
            "That is spend that happened anyway, and not uplift."
        )
    return text


def _hits(section: TaskSection, count: str, k: str) -> str:
    person, did = section.audience.person, section.audience.did
    if section.scenario == "related":
        return (
            f"{count} of every 100 items' lists of {k} held something that {person}s {did} with it"
        )
    if section.scenario == "cart":
        return f"{count} of every 100 lists of {k} held something from the rest of the basket"
    if section.scenario == "next-item":
        return f"{count} of every 100 lists of {k} held something that the {person} {did} next"
    if section.split["requests"] != section.split["users_evaluated"]:
        return f"{count} of every 100 lists of {k} held something that the {person} then {did}"
    return f"{count} of every 100 {person}s found something they {did} in their list of {k}"


def certainty(section: TaskSection) -> str:
    """Say whether each lead is clear. Only the deciding metric has a significance test."""
    tested = section.split["users_evaluated"]
    others = [section.rows[name] for name in alternatives(section)]
    sentences = [
        f"Nothing is sure with only {counted(tested, section.unit)} in the test."
        if is_thin(section)
        else f"The test covers {counted(tested, section.unit)}.",
        *(_lead(section, row) for row in others),
        deciding_meaning(section.metric),
        *(_unsteady(section, row) for row in others),
    ]
    sentences += [_disagreement(section, row) for row in others]
    return " ".join(filter(None, sentences))


def _gap(section: TaskSection, other: Row) -> float:
    """Return how much better the candidate's test score is than this entry's."""
    metric = section.metric
    return float(metric.sign * (section.candidate[metric.name] - other[metric.name]))


def _lead(section: TaskSection, other: Row) -> str:
    candidate, metric = section.candidate, section.metric
    name, title = candidate["model"], metric_title(metric.name)
    # The leaderboard's leads and standings are against the chosen entry.
    if name == section.chosen:
        low, high, standing = -other["lead_high"], -other["lead_low"], other["standing"]
    elif other["model"] == section.chosen:
        low, high, standing = candidate["lead_low"], candidate["lead_high"], candidate["standing"]
    else:
        return ""
    gap, rival = _gap(section, other), other["model"]
    if not gap:
        return f"In {title}, {name} and {rival} have the same score."
    if standing in (BETTER, WORSE):
        text = f"In {title}, {name} is clearly {'better' if gap > 0 else 'worse'} than {rival}"
    else:
        text = f"In {title}, the gap between {name} and {rival} could be chance"
    text += f": {figure(candidate[metric.name])} against {figure(other[metric.name])}"
    if pd.isna(low):  # a single user gives no interval
        return f"{text}."
    return f"{text}, and the gain's 95% interval is {signed(low)} to {signed(high)}."


def _unsteady(section: TaskSection, other: Row) -> str:
    """Say so if the candidate leads this entry in the test, but not in every validation window."""
    name, rival = section.candidate["model"], other["model"]
    pairs = list(zip(section.windows.get(name, []), section.windows.get(rival, []), strict=False))
    behind = sum(section.metric.sign * (own - theirs) < 0 for own, theirs in pairs)
    if len(pairs) < 2 or not behind or _gap(section, other) <= 0:
        return ""
    return f"{name} was behind {rival} in {behind} of the {len(pairs)} earlier windows."


def _disagreement(section: TaskSection, other: Row) -> str:
    """Say so if a plain figure contradicts the deciding metric, or does not share its clear gap."""
    if not (gap := _gap(section, other)):
        return ""
    ahead, behind = (section.candidate, other) if gap > 0 else (other, section.candidate)
    contrary, level = {}, []
    for metric, words, sign in PLAIN_FIGURES[section.task]:
        column = section.column(metric) if section.task == "ranking" else metric
        if not column or column == section.metric.name:
            continue
        if (lead := sign * (ahead[column] - behind[column])) < 0:
            contrary[metric] = words
        elif lead <= LEVEL_SHARE * abs(behind[column]) and section.task == "ranking":
            level.append(words)
    if contrary:
        title = metric_title(section.metric.name)
        metric, words = next(iter(contrary.items()))
        return (
            f"The figures disagree: {ahead['model']} is ahead in {title}, which decides, but "
            f"{behind['model']} is ahead in {listed(list(contrary.values()))}. "
            f"To decide by {words}, pass `--metric {metric}`."
        )
    if level and behind["standing"] == WORSE:
        both = f"{ahead['model']} and {behind['model']}"
        return f"In {listed(level)}, {both} are within {LEVEL_SHARE:.0%} of each other."
    return ""
