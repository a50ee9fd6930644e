"""Fill in the report's templates, which lay out the page and escape every value."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from recolab.report import wording
from recolab.report.decision import cautions, decision


def filled(template: str, values: dict[str, Any]) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("recolab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "metric": wording.metric_title,
        "figure": wording.figure,
        "signed": wording.signed,
        "p": wording.p_value,
        "duration": wording.duration,
        "short": wording.short,
        "decision": decision,
        "cautions": cautions,
        "whole": "{:,.0f}".format,
        "pixels": "{:.1f}".format,
        "percent": "{:.1%}".format,
    }
    return environment
