"""The SQL, kept in .sql files. In each, a line `-- name: NAME` starts a statement."""

import re
from functools import cache
from importlib.resources import files


def statements(file: str, **substitutions: str) -> dict[str, str]:
    return {name: body.format(**substitutions) for name, body in _templates(file).items()}


@cache
def _templates(file: str) -> dict[str, str]:
    text = files(__name__).joinpath(f"{file}.sql").read_text()
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
