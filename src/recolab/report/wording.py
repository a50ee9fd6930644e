"""Format the names and numbers in the report."""

import pandas as pd

ACRONYMS = {"rmse", "mae", "ndcg", "mrr", "map", "auc"}
KINDS_OF_TARGET = ("new_", "repeat_")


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
    return "–" if pd.isna(value) else f"{value:.4f}"


def signed(value: float) -> str:
    return "–" if pd.isna(value) else f"{value:+.4f}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds >= 600 else f"{short(seconds)} s"


def short(value: float) -> str:
    """Format a number with about two significant digits, or as a whole number from 10 up."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2f}" if value < 1 else f"{value:.1f}"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
