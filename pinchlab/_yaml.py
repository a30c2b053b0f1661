"""YAML as people mean it: 28e9 is a number, 010 is not octal, and a repeated key is an error."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import yaml

from pinchlab._errors import InputError

MAX_DEPTH = 32
MAX_VALUES = 1_000_000
_SWITCH = re.compile(r"yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF")


class _Loader(yaml.SafeLoader):
    """A safe YAML loader that limits nesting and refuses a repeated key."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    _depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"nested more than {MAX_DEPTH} deep", problem_mark=self.get_mark()
            )
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# Digits after a leading zero stay text: a name keeps its zeros, and a number field reads base 10.
for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,30})",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def parse_yaml(text: str, place: str, key: str = "") -> Any:
    """Parse YAML text. `key` is the dotted key whose value it is, if it is not a whole file."""
    try:
        if (root := yaml.compose(text, _Loader)) is None:
            return None
        _check_size(root, place)
        _mark_switches(root, _is_option(key))
        return _Loader("").construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " (the file has non-breaking spaces; retype them)" if "\xa0" in text else ""
        raise InputError(f"{place}{line}: {error.problem}{hint}") from error
    except (yaml.YAMLError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{place}: not YAML: {error}") from error


def _check_size(root: yaml.Node, place: str) -> None:
    """Refuse a document with too many values. Aliases can make a few lines expand hugely."""
    pending = [root]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node = pending.pop()
        if isinstance(node, yaml.MappingNode):
            pending.extend(value for _, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            pending.extend(node.value)
        if len(pending) > MAX_VALUES:
            break
    raise InputError(f"{place}: more than the limit of {MAX_VALUES:,} values")


def _is_option(key: object) -> bool:
    return isinstance(key, str) and "options" in key.split(".")


def _mark_switches(root: yaml.Node, in_options: bool) -> None:
    """Read a bare yes, no, on or off as a boolean under `options`.

    Elsewhere it may be a name, so it stays text until its key's type decides.
    """
    pending = [(root, in_options)]
    while pending:
        node, inside = pending.pop()
        if isinstance(node, yaml.MappingNode):
            pending += [(value, inside or _is_option(key.value)) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(item, inside) for item in node.value]
        elif inside and isinstance(node, yaml.ScalarNode) and _is_bare_switch(node):
            node.tag = "tag:yaml.org,2002:bool"


def _is_bare_switch(node: yaml.ScalarNode) -> bool:
    return node.style is None and bool(_SWITCH.fullmatch(node.value))


def line_of(text: str, keys: Sequence[str | int]) -> int | None:
    """The line of the deepest of these nested keys that the text has."""
    node, line = yaml.compose(text, _Loader), None
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                if name.value == str(key):
                    node, line = value, name.start_mark.line + 1
                    break
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line + 1
    return line
