"""How one task was tested: its split, what that split lets through, and which events count."""

from recolab.report.glossary import metric_meaning
from recolab.report.section import TaskSection
from recolab.report.wording import figure, listed, metric_title, period

HELD_OUT = {
    "last": "each {person}'s last event",
    "last-basket": "each {person}'s last basket",
    "random": "a random part of the log",
    "kfold": "each random part of the log in turn",
    "time": "the last part of the log",
    "new-users": "a random set of {person}s",
    "new-items": "a random set of items",
}


def method(section: TaskSection) -> str:
    split = section.split
    if split["given_test"]:
        sentences = ["The test rows were given with the data, so recolab did not cut them in time."]
    else:
        sentences = [_backtest(section) if split["backtest"] else _hold_out(section)]
    if events := split["target_events"]:
        sentences.append(f"Only {listed(events)} events are scored.")
    if section.task == "ranking" and split["allow_seen"] and section.scenario != "related":
        sentences.append("Repeats of earlier items count.")
    sentences.append("Only a live test can show a change in what people do.")
    return " ".join(sentences)


def _backtest(section: TaskSection) -> str:
    *validation, test = section.split["backtest"]["timeline"]
    earlier = "the window" if len(validation) == 1 else f"the {len(validation)} windows"
    return (
        f"This is a backtest of {period(test['start'], test['end'])}. The models learned only from "
        f"earlier events, and the choice was made on {earlier} before it."
    )


def _hold_out(section: TaskSection) -> str:
    split, person = section.split, section.audience.person
    held_out = HELD_OUT[split["name"]].format(person=person)
    text = f"The test holds out {held_out} (`--split {split['name']}`)"
    text += (
        ", which follows the protocol of this dataset's literature." if split["literature"] else "."
    )
    if not split["dated"]:
        return f"{text} The log has no dates, so it cannot be backtested."
    seen = f"other {person}s' futures"
    if split["name"] in ("random", "kfold", "new-items"):
        seen += " and their own"
    return f"{text} Training saw {seen}, which can flatter the scores; `--split time` backtests it."


def repeats(section: TaskSection) -> str:
    """Say that repeats are scored, if they are, and name the best model for finding new items."""
    split = section.split
    if section.task != "ranking" or not split["allow_seen"] or section.scenario == "related":
        return ""
    text = (
        f"Repeats are scored, and are {split['repeat_share']:.0%} of the validation events; "
        "--no-allow-seen asks for new items alone."
    )
    if not (column := section.column("discovery_ndcg")):
        return text
    if not (rows := section.having(f"validation_{column}")):
        return text
    best, ndcg = max(rows, key=lambda row: row[f"validation_{column}"]), column.partition("_")[2]
    text += (
        f" For finding new items, {best['model']} is the best on validation. With earlier items "
        f"taken out of its lists, its test {metric_title(ndcg)} is {figure(best[column])}"
    )
    baselines = [row for row in section.having(column) if row["model"] in section.baselines]
    baseline = max(baselines, key=lambda row: row[column], default=None)
    if baseline and baseline["model"] != best["model"]:
        text += f", against {figure(baseline[column])} with {baseline['model']}"
        text += ", the best baseline at this"
    elif baseline:
        text += ", which no other baseline beats"
    return f"{text}." if section.metric.name == ndcg else f"{text}. {metric_meaning(ndcg)}"
