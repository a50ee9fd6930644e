"""The report's charts, embedded in the page as SVG data URLs."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from recolab.evaluation.significance import WORSE
from recolab.metrics.registry import Metric
from recolab.report.labels import place_labels
from recolab.report.wording import metric_title

INK, MUTED, FAINT = "#1f5fbf", "#6b7280", "#b6bfcc"
WIDTH, HALF_PAGE = 3.2, 4.2  # inches; at either, text is legible on a phone
STYLE = {
    "svg.hashsalt": "recolab",  # the same picture gives the same bytes
    "font.size": 9,
    "text.parse_math": False,  # a user's name for a metric or an entry may hold a $
    "axes.spines.top": False,
    "axes.spines.right": False,
}
NORMAL_95 = 1.96
LEAST_COST = 0.01  # a log scale has no 0
LABEL_POINTS = 9


@dataclass
class Picture:
    axes: Axes
    url: str = ""  # a data URL of the SVG, once it is drawn

    def fix_layout(self) -> None:
        """Fit the axes to their labels, once. Left to Matplotlib, it costs an extra drawing."""
        figure = self.axes.get_figure(root=True)
        if figure and (engine := figure.get_layout_engine()):
            engine.execute(figure)
            figure.set_layout_engine(None)


@contextmanager
def picture(title: str, height: float, width: float = WIDTH) -> Iterator[Picture]:
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height), layout="constrained")
        drawn = Picture(figure.subplots())
        drawn.axes.set_title(title, loc="left", fontweight="bold")
        yield drawn
        drawn.fix_layout()
        svg = BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    drawn.url = "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()


def curve_picture(
    model: str, curve: pd.DataFrame, metric: str, epoch: int, baseline: tuple[str, float] | None
) -> str:
    """Plot one model's validation score by epoch, beside the baseline's."""
    with picture(model, height=2.2) as drawn:
        axes, scores = drawn.axes, curve.set_index("epoch")[f"validation_{metric}"]
        axes.plot(scores, color=INK)
        axes.plot(epoch, scores[epoch], "o", color=INK)
        if baseline:
            axes.axhline(baseline[1], color=MUTED, linestyle="--", linewidth=1, label=baseline[0])
            axes.legend(frameon=False)
        axes.set(xlabel="epoch", ylabel=f"validation {metric_title(metric)}")
        axes.set_title(f"epoch {epoch} chosen", loc="right", color=MUTED, fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return drawn.url


def calibration_picture(model: str, bins: pd.DataFrame, top: float) -> str:
    """Plot observed against predicted click rates, with Wilson intervals for small counts."""
    share, pull = bins["observed"], NORMAL_95**2 / bins["rows"]
    centre = (share + pull / 2) / (1 + pull)
    half_width = np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    with picture(model, height=3) as drawn:
        axes = drawn.axes
        axes.plot([0, top], [0, top], color=MUTED, linestyle="--", linewidth=1)
        axes.vlines(
            bins["predicted"], centre - half_width, centre + half_width, color=INK, linewidth=1
        )
        axes.plot(bins["predicted"], share, "o", color=INK, markersize=4, clip_on=False)
        axes.set(
            xlim=(0, top), ylim=(0, top), xlabel="predicted probability", ylabel="share clicked"
        )
        axes.locator_params(nbins=5)
    return drawn.url


def cost_picture(
    board: pd.DataFrame, metric: Metric, costs: list[float], title: str, unit: str
) -> str:
    """Plot accuracy against a cost. Better models are higher, for any metric."""
    costs, scores = [max(cost, LEAST_COST) for cost in costs], board[metric.name]
    colours = [MUTED if standing == WORSE else INK for standing in board["standing"]]
    with picture(title, height=3.2, width=HALF_PAGE) as drawn:
        axes = drawn.axes
        axes.scatter(costs, scores, 22, colours, zorder=4)
        axes.set(xscale="log", xlim=(min(costs) / 3.5, max(costs) * 3.5), xlabel=unit)
        axes.set(ylabel=f"test {metric_title(metric.name)}", ymargin=0.15)
        axes.yaxis.set_inverted(not metric.higher_is_better)
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 3) if max(costs) < 100 * min(costs) else (1,))
        )
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        drawn.fix_layout()
        frame, dots = axes.bbox, list(zip(costs, scores, strict=True))
        pixels = [(x - frame.x0, y - frame.y0) for x, y in axes.transData.transform(dots)]
        fonts = [
            FontProperties(size=LABEL_POINTS, weight="bold" if chosen else "normal")
            for chosen in board["chosen"]
        ]
        widths = [
            (text_to_path.get_text_width_height_descent(name, font, ismath=False)[0] + 2)
            * axes.figure.dpi
            / 72
            for name, font in zip(board["model"], fonts, strict=True)
        ]
        places = place_labels(pixels, widths, (frame.width, frame.height))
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
                fontproperties=fonts[at],
                arrowprops=line | {"shrinkA": 1, "shrinkB": 0, "patchA": None},
                in_layout=False,
            )
    return drawn.url
