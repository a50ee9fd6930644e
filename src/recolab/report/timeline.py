"""A backtest's two charts: the log's volume with the windows on it, and the scores across them."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, MaxNLocator

from recolab.metrics.registry import Metric
from recolab.report.pictures import HALF_PAGE, INK, MUTED, picture
from recolab.report.wording import clipped, metric_title
from recolab.types import Floats

SHADES = {"training": "#e9ecf1", "validation": "#fbdfa6", "test": "#b5d0f7"}
LINE_COLOURS = ["#b45309", "#047857", "#9d174d", "#6d28d9", "#0e7490", "#4d7c0f", "#b91c1c"]
LINE_COLOURS += ["#1b2330", "#c026d3", "#78350f"]
LONGEST_NAME = 14
MOST_TICKS = 5
LABEL_INCHES = 0.16


def volume_picture(backtest: dict[str, Any]) -> str:
    """Plot the log's rows over time, over a shade for training and for each window."""
    edges, windows = (
        pd.to_datetime(backtest["volume"]["edges"], format="ISO8601"),
        backtest["timeline"],
    )
    training = {"part": "training", "start": edges[0], "end": windows[0]["start"]}
    with picture("The log, and where it was cut", height=3.2, width=HALF_PAGE) as drawn:
        axes, shades = drawn.axes, {}
        for span in (training, *windows):
            ends = pd.Timestamp(span["start"]), pd.Timestamp(span["end"])
            shades[span["part"]] = axes.axvspan(
                *ends,
                facecolor=SHADES[span["part"]],
                edgecolor="white",
                linewidth=0.6,
            )
        rows = backtest["volume"]["rows"]
        axes.stairs(rows, edges.to_numpy(), baseline=None, color="#1b2330", zorder=2)
        axes.set(xmargin=0, ylim=(0, 1.08 * max(rows)), ylabel=f"rows per {_step(edges)}")
        axes.xaxis.set_major_locator(dates := AutoDateLocator(minticks=2, maxticks=6))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(dates))  # type: ignore[no-untyped-call]
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        axes.figure.legend(
            shades.values(), shades.keys(), loc="outside lower center", ncols=3, frameon=False
        )
    return drawn.url


def _step(edges: pd.DatetimeIndex) -> str:
    """Name the width of the volume's bins, such as "day" or "3.7 days"."""
    seconds = (edges[1] - edges[0]).total_seconds()
    units = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
    unit = next((name for name, length in units.items() if seconds >= length), "second")
    count = f"{round(seconds / units[unit], 1):g}"
    return unit if count == "1" else f"{count} {unit}s"


def windows_picture(
    scores: dict[str, list[float]],
    baselines: list[str],
    timeline: list[dict[str, Any]],
    metric: Metric,
) -> str:
    """Plot each entry's score in every window. The chosen one is first, and the test is last."""
    last, colours = len(timeline) - 1, cycle(LINE_COLOURS)
    height = max(3.2, 1.1 + LABEL_INCHES * len(scores))
    with picture("Scores in each window", height, width=HALF_PAGE) as drawn:
        axes = drawn.axes
        for at, window in enumerate(timeline):
            shade = SHADES[window["part"]]
            axes.axvspan(at - 0.48, at + 0.48, facecolor=shade, alpha=0.35)
        styles = {
            name: INK if at == 0 else MUTED if name in baselines else next(colours)
            for at, name in enumerate(scores)
        }
        for at, (name, own) in enumerate(scores.items()):
            line = "o--" if name in baselines else "o-"
            weight = {"linewidth": 2.2, "zorder": 3} if at == 0 else {"linewidth": 1.1}
            axes.plot(own, line, color=styles[name], markersize=3.5, **weight)  # type: ignore[arg-type]
        shown = range(last, -1, -(last // MOST_TICKS + 1))
        axes.set_xticks(shown, [_tick(timeline[at]) for at in shown])
        axes.set(xlim=(-0.5, last + 0.5), ylabel=metric_title(metric.name), ymargin=0.08)
        axes.set_xlabel("the start of each window")
        axes.yaxis.set_inverted(not metric.higher_is_better)
        bottom, top = axes.get_ylim()
        ends = np.array([(own[-1] - bottom) / (top - bottom) for own in scores.values()])
        heights = _spread(ends, LABEL_INCHES / (height - 0.95))
        for at, (name, own) in enumerate(scores.items()):
            leader = {"arrowstyle": "-", "color": styles[name], "alpha": 0.4, "linewidth": 0.6}
            axes.annotate(
                clipped(name, LONGEST_NAME),
                (last, own[-1]),
                (1.03, heights[at]),
                textcoords="axes fraction",
                va="center",
                color=styles[name],
                fontweight="bold" if at == 0 else None,
                arrowprops=leader | {"relpos": (0, 0.5), "patchA": None},
            )
    return drawn.url


def _tick(window: dict[str, Any]) -> str:
    if "start" not in window:
        return "test"
    start, end = (pd.Timestamp(window[key]) for key in ("start", "end"))
    text = f"{start:%H:%M}" if end - start < pd.Timedelta(days=1) else f"{start.day} {start:%b}"
    if end - start > pd.Timedelta(days=60):
        text = f"{start:%b}\n{start.year}"
    return f"{text}\n(test)" if window["part"] == "test" else text


def _spread(heights: Floats, gap: float) -> Floats:
    """Move heights from 0 to 1 apart, in their order, until each is `gap` from the next."""
    order, steps = np.argsort(heights, kind="stable"), gap * np.arange(len(heights))
    lowered = np.minimum.accumulate((heights[order] - steps)[::-1])[::-1]
    raised = np.maximum.accumulate(heights[order] - steps)
    spread = np.empty_like(heights)
    spread[order] = np.clip((lowered + raised) / 2, 0, 0.97 - steps[-1]) + steps
    return spread
