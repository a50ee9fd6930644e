"""Predicted against observed click rates, as an SVG picture."""

import numpy as np
import pandas as pd

from recolab.report.pictures import INK, MUTED, picture

NORMAL_95 = 1.96


def calibration_picture(model: str, bins: pd.DataFrame, top: float) -> str:
    """Each bin has Wilson's interval, which holds up when it has few clicks."""
    share, pull = bins["observed"], NORMAL_95**2 / bins["rows"]
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    with picture(model, height=3) as drawn:
        axes = drawn.axes
        axes.plot([0, top], [0, top], color=MUTED, linestyle="--", linewidth=1)
        axes.vlines(bins["predicted"], centre - reach, centre + reach, color=INK, linewidth=1)
        axes.plot(bins["predicted"], share, "o", color=INK, markersize=4, clip_on=False)
        axes.set(xlim=(0, top), ylim=(0, top), xlabel="predicted chance", ylabel="share clicked")
        axes.locator_params(nbins=5)
    return drawn.url
