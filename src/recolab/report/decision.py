"""The verdict on one task, in plain words. The report and the terminal both give it."""

from recolab.evaluation.significance import BETTER, WORSE
from recolab.metrics.registry import signed_score
from recolab.report.section import TaskSection
from recolab.report.wording import duration, figure, listed, metric_title, short, signed


def decision(section: TaskSection) -> dict[str, str]:
    """Sentences, by their headings."""
    metric, row = section.metric, section.rows[section.chosen]
    interval = " to ".join(figure(row[f"{metric}_{end}"]) for end in ("low", "high"))
    sentences = {
        "Chosen": f"{section.chosen}, the best on validation. Its test {metric_title(metric)} is "
        f"{figure(row[metric])} (95% interval {interval}).",
        "Against the baseline": _gain(section),
        "Not clearly worse": _rivals(section),
        "Cheapest of those": _cheapest(section),
    }
    return {heading: text for heading, text in sentences.items() if text}


def _gain(section: TaskSection) -> str:
    if not (row := section.baseline):
        return ""
    if row["model"] == section.chosen:
        alone = len(section.rows) == 1
        return "It is the baseline" + ("." if alone else ": no model beat it on validation.")
    score, gain = row[section.metric], -row["lead"]
    how = {WORSE: f"{gain / score:.1%} better" if score else "Better", BETTER: "Clearly worse"}
    return (
        f"{how.get(row['standing'], 'Not clearly better')} than {row['model']}, which has "
        f"{figure(score)}. The gain is {signed(gain)} "
        f"({signed(-row['lead_high'])} to {signed(-row['lead_low'])})."
    )


def _rivals(section: TaskSection) -> str:
    if len(section.rows) == 1:
        return ""
    rivals, rows, metric = section.contenders[1:], section.rows, section.metric
    text = f"{listed(rivals)}." if rivals else "No other model."
    leader = max(rows, key=lambda model: signed_score(metric, rows[model][metric]))
    if leader != section.chosen:
        how = "clearly" if rows[leader]["standing"] == BETTER else "within the noise"
        text += f" {leader} leads on the test rows, {how}; the test never chooses."
    return text


def _cheapest(section: TaskSection) -> str:
    if len(section.contenders) == 1:
        return ""
    costs, chosen = section.costs, section.chosen
    to_train, to_serve = (
        min(section.contenders, key=lambda model: costs[model][cost])
        for cost in ("fit_seconds", "list_milliseconds")
    )
    text = f"{to_train}, which trains in {duration(costs[to_train]['fit_seconds'])}"
    if to_train != chosen:
        text += f" against {chosen}'s {duration(costs[chosen]['fit_seconds'])}"
        if (loss := -section.rows[to_train]["lead_low"]) > 0:
            text += f", and could be up to {figure(loss)} worse in {metric_title(section.metric)}"
    quick, usual = (costs[model]["list_milliseconds"] for model in (to_serve, to_train))
    if 2 * quick < usual:  # a smaller gap may be the clock's noise
        text += f". {to_serve} makes a list in {short(quick)} ms, and {to_train} in {short(usual)}"
    return f"{text}."
