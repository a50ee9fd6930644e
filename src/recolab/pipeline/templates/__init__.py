"""The files of a DVC project, as `recolab init` and `recolab upgrade` write them."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from recolab.yaml_text import one_line


def render(name: str, /, **facts: Any) -> str:
    templates = Environment(
        loader=PackageLoader(__name__, "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["yaml"] = one_line
    return templates.get_template(f"{name.lstrip('.')}.jinja").render(facts)
