"""Reading and writing YAML 1.2, as DVC does. In YAML 1.1, the id NO would be False."""

import sys
from functools import cache
from io import StringIO
from itertools import chain
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from recolab.errors import InputError

MOST_BYTES, MOST_VALUES = 2**20, 200_000


class _Constructor(SafeConstructor):
    def construct_integer(self, node: ScalarNode) -> int | str:
        """Keep 0316666343 or 1_000 as text: it may be an id, and a setting takes text too."""
        number = self.construct_yaml_int(node)
        return number if str(number) == node.value.lstrip("+") else node.value

    def construct_date(self, node: ScalarNode) -> Any:
        try:
            return self.construct_yaml_timestamp(node)
        except ValueError:
            line = node.start_mark.line + 1
            raise YAMLError(f"line {line} has {node.value}, and there is no such date.") from None

    def check_mapping_key(self, *_: Any, **__: Any) -> bool:
        """Allow a repeated key, so that tuned settings pasted at the end override earlier ones."""
        return True


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_integer)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_date)


def parse_yaml(text: str | bytes, source: object) -> Any:
    if len(text) > MOST_BYTES:
        raise InputError(f"{source} is over {MOST_BYTES // 2**20} MiB, too large for a config.")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        if (root := yaml.compose(text)) is None:
            return None
        if _expanded_size(root) > MOST_VALUES:
            raise YAMLError(f"with its aliases written out, it has over {MOST_VALUES:,} values.")
        return yaml.constructor.construct_document(root)
    except RecursionError:
        raise InputError(f"Cannot read {source}: it is nested too deeply.") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {source}: {error}") from None


def _expanded_size(root: Node) -> int:
    """Count the values without expanding aliases, since a few lines can stand for billions."""

    @cache
    def size(node: Node) -> int:
        if isinstance(node, ScalarNode):
            return 1
        children = chain(*node.value) if isinstance(node, MappingNode) else node.value
        return 1 + sum(map(size, children))

    return size(root)


def as_yaml(value: Any, flow: bool | None = False) -> str:
    """Write YAML. If `flow` is None, only the innermost lists and mappings go on one line."""
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.default_flow_style, yaml.width = flow, sys.maxsize
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(value, text)
    return text.getvalue()


def one_line(value: Any) -> str:
    """Write a value as one line of YAML. The list around it avoids an end-of-document mark."""
    return as_yaml([value], flow=True).strip()[1:-1]
