"""The verdict on one task: the advice in plain words, and then the figures behind it."""

from recolab.evaluation.significance import BETTER, KEEP, SWITCH, WORSE, against_incumbent
from recolab.report.advice import advice
from recolab.report.evidence import certainty, plain_gain
from recolab.report.glossary import PLAIN_HEADINGS
from recolab.report.method import method, repeats
from recolab.report.section import TaskSection
from recolab.report.wording import duration, figure, listed, metric_title, short, signed


def decision(section: TaskSection) -> dict[str, str]:
    """Return the verdict's sentences, by their headings."""
    metric, row, advised = section.metric.name, section.rows[section.chosen], advice(section)
    interval = " to ".join(figure(row[f"{metric}_{end}"]) for end in ("low", "high"))
    plain = (
        f"{advised.headline}. {advised.reason}",
        plain_gain(section),
        certainty(section),
        method(section),
        advised.next_step,
    )
    sentences = dict(zip(PLAIN_HEADINGS, plain, strict=True)) | {
        "Repeats and new items": repeats(section),
        "Against your system": _against_incumbent(section),
        "Chosen": f"{section.chosen} is the best on validation. Its test {metric_title(metric)} is "
        f"{figure(row[metric])} (95% interval {interval}).",
        "Features dropped": _dropped(section),
        "Against the baseline": _gain(section),
        "Not clearly worse": _others(section),
        "Cheapest of those": _cheapest(section),
    }
    return {heading: text for heading, text in sentences.items() if text}


def _dropped(section: TaskSection) -> str:
    name = section.metric.name
    return " ".join(
        f"{model} is kept on ids alone, which led on validation: its test {metric_title(name)} is "
        f"{figure(section.rows[model][f'without_features_{name}'])}, against "
        f"{figure(section.rows[model][f'with_features_{name}'])} with features. It takes no "
        f"context, and cannot score cold users or items; --set {model}.inputs=both keeps them."
        for model in section.on_ids_alone
    )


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
    if verdict == SWITCH and section.better_baseline:
        opening = f"{challenger} is clearly better than {name}, but a baseline is better still"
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
        return f"{section.chosen} is itself the strongest baseline."
    score, gain = row[section.metric.name], -row["lead"]
    how = {WORSE: f"{gain / abs(score):.1%} better" if score else "better", BETTER: "clearly worse"}
    return (
        f"{section.chosen} is {how.get(row['standing'], 'not clearly better')} than "
        f"{row['model']}, the strongest baseline, which has {figure(score)}. The gain is "
        f"{signed(gain)} ({signed(-row['lead_high'])} to {signed(-row['lead_low'])})."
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
