"""Fill in the report's templates, which lay out the page and escape every value."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from recolab.report import wording
from recolab.report.advice import advice
from recolab.report.cautions import cautions
from recolab.report.decision import decision
from recolab.report.glossary import PLAIN_HEADINGS, deciding_meaning, metric_meaning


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
        "day": wording.day,
        "period": wording.period,
        "meaning": metric_meaning,
        "deciding_meaning": deciding_meaning,
        "parted_at_code": _parted_at_code,
        "advice": advice,
        "decision": decision,
        "cautions": cautions,
        "whole": "{:,.0f}".format,
        "pixels": "{:.1f}".format,
        "percent": "{:.1%}".format,
    }
    environment.globals["plain_headings"] = PLAIN_HEADINGS
    return environment


def _parted_at_code(text: str) -> list[str]:
    """Cut a sentence into prose and code in turn. Code is an option, or is between backticks."""
    return [part.strip("`") for part in re.split(r"(`[^`]+`|(?<![\w-])--[a-z][a-z-]*)", text)]
