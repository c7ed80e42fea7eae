"""The YAML that definitions may be written in."""

import re
from typing import Any

import yaml


class PlainYaml(yaml.SafeLoader):
    """YAML as JSON would have it: NO is Norway, a date is text, and 010 is not eight."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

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
