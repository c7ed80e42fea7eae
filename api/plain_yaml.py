"""The YAML that definitions may be written in."""

import re
from typing import Any

import yaml


class PlainYaml(yaml.SafeLoader):
    """YAML as JSON would have it: NO is Norway, a date is text, and 010 is not eight."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise ValueError("YAML aliases are not supported")  # a few can expand to gigabytes
        return super().compose_node(parent, index)


for _tag, _pattern in {
    "null": r"null|~|",
    "bool": r"true|false",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?\d+\.\d+([eE][-+]\d+)?",
}.items():
    PlainYaml.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def explained(error: Exception) -> str:
    """YAML's own message shows the line, which may hold a password."""
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return f"{error.problem}, at line {mark.line + 1}, column {mark.column + 1}"
    return str(error)


class _Writer(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Writer.add_representer(str, _Writer.represent_str)


def as_yaml(document: object) -> str:
    return yaml.dump(document, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=100)
