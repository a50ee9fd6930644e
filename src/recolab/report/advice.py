"""What to do about one task's result. It follows the rules by which `recolab promote` decides."""

from dataclasses import dataclass

from recolab.evaluation.significance import BETTER, KEEP, SWITCH, WORSE, against_incumbent
from recolab.report.glossary import MODELS, PLACES
from recolab.report.section import TaskSection

REFUSED = "`recolab promote` refuses this run"


@dataclass(frozen=True)
class Advice:
    headline: str
    reason: str
    next_step: str  # commands are between backticks
    ships: bool = False


def advice(section: TaskSection) -> Advice:
    return _against_shipping(section) or _for_shipping(section)


def _against_shipping(section: TaskSection) -> Advice | None:
    name, incumbent = section.candidate["model"], section.incumbent
    if failed := section.failed_incumbent:
        return Advice(
            "Do not ship on this evidence",
            f"Your system, {failed}, failed in this run, so nothing has been shown to beat it.",
            f"Mend {failed}, and run again. {REFUSED}.",
        )
    verdict, _ = against_incumbent(section.leaderboard) or (None, name)
    if incumbent and verdict == KEEP:
        return Advice(
            "Keep what you have",
            f"Your system, {incumbent['model']}, is clearly better than the best challenger. "
            f"{_what_it_is(section)}",
            f"There is nothing to ship, and {REFUSED}.",
        )
    if better := section.better_baseline:
        return Advice(
            "Do not ship on this evidence",
            f"Validation chose {section.chosen}, but it then did clearly worse in the test than "
            f"{better['model']}, {MODELS[better['model']]}. The "
            f"{section.split['rows']['validation']:,} validation rows are too few, or unlike the "
            "test rows.",
            f"{REFUSED}. Run again with more data or, to ship the baseline on the test's word "
            f"alone, run `{section.promote} --model {better['model']}`.",
        )
    if not incumbent or verdict == SWITCH:
        return None
    if verdict is None:
        reason = f"Nothing was compared with your system, {name}."
        return Advice("Keep what you have", reason, "Name other models in --models, and run again.")
    return Advice(
        "Keep what you have for now",
        f"No challenger beat your system, {incumbent['model']}, both on validation and clearly in "
        f"the test. The best was {name}. {_what_it_is(section)}",
        f"Nothing needs to change. To try {name} all the same, {_promoting(section)}",
    )


def _for_shipping(section: TaskSection) -> Advice:
    name, baseline = section.chosen, section.baseline
    headline = f"{'Switch to' if section.incumbent else 'Ship'} {name}"
    reasons, next_step = (
        [_what_it_is(section), _where(section)],
        f"To ship it, {_promoting(section)}",
    )
    if name in section.baselines:
        headline = f"{'Switch to' if section.incumbent else 'Ship'} the simple baseline, {name}"
        reasons.append(_no_model_won(section))
    elif baseline and baseline["standing"] != WORSE:
        simple = baseline["model"]
        headline += f", but do not count on a gain over {simple}"
        reasons.append(
            f"Validation chose it, but the test cannot tell it from {simple}, {MODELS[simple]}."
        )
        next_step += (
            f" If simplicity matters more, `{section.promote} --model {simple}` ships that rule."
        )
    return Advice(headline, " ".join(filter(None, reasons)), next_step, ships=True)


def _no_model_won(section: TaskSection) -> str:
    trained = [
        name
        for name, row in section.rows.items()
        if name not in section.baselines and not row.get("incumbent")
    ]
    if not (best := section.best(trained)):
        return "No trained model was compared with it."
    if best["standing"] == BETTER:
        return (
            f"No trained model beat it on validation, but {best['model']} clearly did in the "
            "test, so compare them again on newer data."
        )
    return "No trained model beat it on validation, or clearly in the test."


def _what_it_is(section: TaskSection) -> str:
    name = section.candidate["model"]
    if name in section.own:
        return f"{name} is a recommender of your own."
    return f"{name} is {MODELS.get(name, 'a model from a plug-in')}."


def _where(section: TaskSection) -> str:
    if section.scenario:
        return f"Show it {PLACES[section.scenario].format(person=section.audience.person)}."
    predicted = "ratings" if section.task == "rating" else "the probability of a click"
    return f"Use it to predict {predicted}."


def _promoting(section: TaskSection) -> str:
    if (name := section.candidate["model"]) in section.own:
        return (
            f"deploy {name} yourself, or make it a subclass of recolab.Model: "
            "`recolab promote` cannot register a function."
        )
    return f"run `{section.promote}`."
