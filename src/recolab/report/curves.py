"""Learning curves, as an SVG picture."""

import pandas as pd
from matplotlib.ticker import MaxNLocator

from recolab.report.pictures import INK, MUTED, picture
from recolab.report.wording import metric_title


def curve_picture(
    model: str, curve: pd.DataFrame, metric: str, epoch: int, baseline: tuple[str, float] | None
) -> str:
    """A data URL of one model's validation score by epoch, beside the baseline's."""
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
