"""`${name}` in an operation's parameters. For SQL, see `sql_text`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, get_args

from msgspec import Meta

from forebay.schemas.errors import UsageError

NAME = r"[A-Za-z_][A-Za-z0-9_.-]{0,62}"
REFERENCE = rf"\$\{{{NAME}\}}"
# `$${name}` is the text `${name}`.
_REFERENCE = re.compile(rf"\$(\$?)\{{({NAME})\}}")

Name = Annotated[str, Meta(pattern=f"^{NAME}$")]
Value = Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=10_000)]
Values = Annotated[dict[Name, Value], Meta(max_length=100)]


class Parameters:
    """It notes which were asked for."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = dict(values)
        self.used: set[str] = set()

    def __getitem__(self, name: str) -> str:
        if name not in self.values:
            raise UsageError("unknown_parameter", f"The parameter ${{{name}}} has no value.")
        self.used.add(name)
        return self.values[name]

    def fill(self, text: str) -> str:
        """A value is never searched for references itself."""
        return _REFERENCE.sub(lambda found: found[0][1:] if found[1] else self[found[2]], text)

    def fill_all(self, document: Any) -> Any:
        if isinstance(document, dict):
            return {key: self.fill_all(value) for key, value in document.items()}
        if isinstance(document, list | tuple):
            return list(map(self.fill_all, document))
        return self.fill(document) if isinstance(document, str) else document


def has_reference(text: str) -> bool:
    return any(not escape for escape, _ in _REFERENCE.findall(text))


def one_of(choices: Any) -> Meta:
    """A text that is one of a Literal's values, once it is filled in."""
    return Meta(pattern=f"^({'|'.join(get_args(choices))}|{REFERENCE})$")
