"""Render the page of `recolab monitor`."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from recolab.monitoring.sequential import MARGIN
from recolab.monitoring.standing import ARMS, METRICS, Standing
from recolab.report.page import filled
from recolab.report.pictures import INK, MUTED, picture

COLOURS = {"control": MUTED, "challenger": INK}
SIZE = {"height": 2.8, "width": 4.8}


def render(standing: Standing, log_name: str) -> str:
    history, times = standing.history.dropna(), standing.traffic.slates["time"]
    values = {
        "standing": standing,
        "log": log_name,
        "first": times.iloc[0],
        "last": times.iloc[-1],
        "rows": standing.arms.astype(object).where(standing.arms.notna(), None).to_dict("records"),
        "is_decided": any(own.outcome in ARMS for own in standing.leads.values()),
        "leads": [_lead_plot(str(metric), own) for metric, own in history.groupby("metric")],
        "fallback": _service_plot(standing.service, "Fallback share", {"fallback_share": "-"}),
        "latency": _service_plot(
            standing.service, "Latency (ms)", {"median_ms": "-", "p99_ms": ":"}
        ),
        "colours": COLOURS,
        "margin": MARGIN,
    }
    return filled("live_test.html", values)


def _lead_plot(metric: str, looks: pd.DataFrame) -> tuple[str, str]:
    title = f"The challenger's lead in {METRICS[metric]}"
    with picture(title, **SIZE) as drawn:
        axes, last = drawn.axes, looks.iloc[-1]
        axes.axhline(0, color=MUTED, linewidth=1)
        axes.fill_between(looks["time"], looks["low"], looks["high"], color=INK, alpha=0.15, lw=0)
        axes.vlines(last["time"], last["low"], last["high"], color=INK)
        axes.plot(looks["time"], looks["lead"], ".-", color=INK, linewidth=1.5, markersize=3)
        if metric == "click_rate":
            axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=""))
        axes.set_ylabel("percentage points" if metric == "click_rate" else "value")
        _date_axis(axes, looks["time"])
    return title, drawn.url


def _service_plot(service: pd.DataFrame, title: str, styles: dict[str, str]) -> str:
    with picture(title, **SIZE) as drawn:
        for arm, own in service.groupby("arm"):
            for column, style in styles.items():
                line = own["time"], own[column], f".{style}"
                drawn.axes.plot(*line, color=COLOURS[str(arm)], markersize=3, clip_on=False)
        highest = service[list(styles)].max().fillna(0).max()
        drawn.axes.set_ylim(0, max(1.1 * highest, 0.01))
        if "fallback_share" in styles:
            drawn.axes.yaxis.set_major_formatter(PercentFormatter(1))
        _date_axis(drawn.axes, service["time"])
    return drawn.url


def _date_axis(axes: Axes, times: pd.Series) -> None:
    if times.min() == times.max():  # Matplotlib would show four years around a single point
        axes.set_xlim(times.min() - (minute := pd.Timedelta(minutes=1)), times.min() + minute)
    is_brief = times.max() - times.min() < pd.Timedelta(days=1)  # its ticks then show no date
    axes.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks, show_offset=is_brief))  # type: ignore[no-untyped-call]
