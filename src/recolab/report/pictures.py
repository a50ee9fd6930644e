"""Small Matplotlib pictures that live inside the page."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, MUTED, FAINT = "#1f5fbf", "#6b7280", "#b6bfcc"
WIDTH = 3.2
STYLE = {
    "svg.hashsalt": "recolab",  # the same picture gives the same bytes
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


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
