"""Learning curves, as an SVG picture."""

from base64 import b64encode
from io import BytesIO

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

INK, MUTED = "#1f5fbf", "#6b7280"
STYLE = {
    "svg.hashsalt": "recolab",  # the same picture gives the same bytes
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def curve_picture(
    model: str, curve: pd.DataFrame, metric: str, epoch: int, baseline: tuple[str, float] | None
) -> str:
    """A data URL of one model's validation score by epoch, beside the baseline's."""
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(3.2, 2.2), layout="constrained")
        axes = figure.subplots()
        scores = curve.set_index("epoch")[f"validation_{metric}"]
        axes.plot(scores, color=INK)
        axes.plot(epoch, scores[epoch], "o", color=INK)
        if baseline:
            axes.axhline(baseline[1], color=MUTED, linestyle="--", linewidth=1, label=baseline[0])
            axes.legend(frameon=False)
        axes.set(xlabel="epoch", ylabel=f"validation {metric.replace('_at_', '@')}")
        axes.set_title(model, loc="left", fontweight="bold")
        axes.set_title(f"epoch {epoch} chosen", loc="right", color=MUTED, fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        picture = BytesIO()
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(picture.getvalue()).decode()
