"""Format the names and numbers in the report."""

from datetime import date

import pandas as pd

ACRONYMS = {"rmse", "mae", "ndcg", "mrr", "map", "auc"}
KINDS_OF_TARGET = ("new_", "repeat_", "discovery_")


def metric_title(metric: str) -> str:
    """Write a name such as ndcg_at_10 as NDCG@10."""
    if metric.startswith(KINDS_OF_TARGET):
        kind, _, rest = metric.partition("_")
        return f"{kind.capitalize()}: {metric_title(rest)}"
    if metric == "log_loss":  # it appears inside sentences
        return "log loss"
    name, _, k = metric.partition("_at_")
    title = name.upper() if name in ACRONYMS else name.replace("_", " ").capitalize()
    return f"{title}@{k}" if k else title


def figure(value: float) -> str:
    """Format a score with four decimals, or with two if it is as large as a sum of money."""
    return "–" if pd.isna(value) else f"{value:,.{_decimals(value)}f}"


def signed(value: float) -> str:
    return "–" if pd.isna(value) else f"{value:+,.{_decimals(value)}f}"


def _decimals(value: float) -> int:
    return 2 if abs(value) >= 10 else 4


def in_a_hundred(shares: list[float]) -> list[str]:
    """Write shares as so many in 100, with a decimal if they are small or would look alike."""
    whole = [f"{100 * share:.0f}" for share in shares]
    if min(shares) >= 0.1 and len(set(whole)) == len(set(shares)):
        return whole
    return [f"{100 * share:.1f}" for share in shares]


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day(when: date) -> str:
    return f"{when.day} {when:%B %Y}"


def period(start: str, end: str) -> str:
    """Write the days of a window, whose `end` is the first instant after it."""
    first, after = pd.Timestamp(start), pd.Timestamp(end)
    if first != first.normalize() or after != after.normalize():
        next_day = "" if after.date() == first.date() else f"{day(after)} "
        return f"{day(first)} {first:%H:%M} to {next_day}{after:%H:%M}"
    last = after - pd.Timedelta(days=1)
    if first == last:
        return day(first)
    return f"{day(first).removesuffix(f' {last.year}')} to {day(last)}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds >= 600 else f"{short(seconds)} s"


def roughly(seconds: float) -> str:
    """Write an estimate of a time, as in "about 3 min"."""
    if seconds < 10:
        return "a few seconds"
    if seconds < 90:
        return f"about {round(seconds, -1):.0f} s"
    return (
        f"about {seconds / 60:.0f} min" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
    )


def short(value: float) -> str:
    """Format a number with about two significant digits, or as a whole number from 10 up."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2f}" if value < 1 else f"{value:.1f}"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
