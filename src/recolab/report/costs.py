"""Accuracy against a cost, as an SVG picture."""

import pandas as pd
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from recolab.evaluation.significance import WORSE
from recolab.metrics.registry import Metric
from recolab.report.labels import place_labels
from recolab.report.pictures import FAINT, INK, MUTED, picture
from recolab.report.wording import metric_title

LEAST_COST = 0.01  # a log scale has no 0


def cost_picture(
    board: pd.DataFrame, metric: Metric, costs: list[float], title: str, unit: str
) -> str:
    """The better is higher, whichever way the metric runs."""
    costs, scores = [max(cost, LEAST_COST) for cost in costs], board[metric.name]
    colours = [MUTED if standing == WORSE else INK for standing in board["standing"]]
    with picture(title, height=3.2, width=4.6) as drawn:
        axes = drawn.axes
        axes.scatter(costs, scores, 22, colours, zorder=4)
        axes.set(xscale="log", xlim=(min(costs) / 3.5, max(costs) * 3.5), xlabel=unit)
        axes.set(ylabel=f"test {metric_title(metric.name)}", ymargin=0.12)
        axes.yaxis.set_inverted(not metric.higher_is_better)
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 3) if max(costs) < 100 * min(costs) else (1,))
        )
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        drawn.fix_layout()
        frame, dots = axes.bbox, list(zip(costs, scores, strict=True))
        pixels = [(x - frame.x0, y - frame.y0) for x, y in axes.transData.transform(dots)]
        places = place_labels(pixels, list(board["model"]), (frame.width, frame.height))
        for at, (x, y) in enumerate(places):
            side = "left" if x > pixels[at][0] else "right"
            place = x / frame.width, y / frame.height
            line = {"arrowstyle": "-", "color": FAINT, "relpos": (side == "right", 0.5)}
            axes.annotate(
                board["model"].iloc[at],
                dots[at],
                place,
                textcoords="axes fraction",
                ha=side,
                va="center",
                color=colours[at],
                fontsize=8.5,
                fontweight="bold" if board["chosen"].iloc[at] else None,
                arrowprops=line | {"shrinkA": 0, "shrinkB": 0, "patchA": None},
                in_layout=False,
            )
    return drawn.url
