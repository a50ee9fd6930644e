"""The whole report. The templates lay it out, and escape every value."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from recolab.report import wording
from recolab.report.cautions import cautions
from recolab.report.decision import decision
from recolab.report.examples import Example
from recolab.report.item_map import ItemMap
from recolab.report.matrix import Matrix
from recolab.report.section import TaskSection
from recolab.validation.verdict import Verdict


@dataclass(frozen=True)
class Lineage:
    facts: dict[str, str]
    command: str
    params: str = ""  # the file that the command reads, if flags cannot say it all


@dataclass
class Page:
    run: dict[str, Any]
    data: dict[str, Any]
    statistics: dict[str, str]
    verdict: Verdict
    sections: list[TaskSection]
    lineage: Lineage
    examples: list[Example] = field(default_factory=list)
    example_model: str = ""
    item_map: ItemMap | None = None
    matrix: Matrix | None = None


def render(page: Page) -> str:
    return filled("report.html", vars(page))


def filled(template: str, values: dict[str, Any]) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    """It keeps the templates that it has compiled."""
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
