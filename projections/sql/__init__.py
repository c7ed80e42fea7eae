"""The SQL, kept in .sql files. In each, a line `-- name: NAME` starts a statement."""

import re
from importlib.resources import files


def statements(file: str, **substitutions: str) -> dict[str, str]:
    text = files(__name__).joinpath(f"{file}.sql").read_text()
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    bodies = (body.strip().format(**substitutions) for body in parts[1::2])
    return dict(zip(parts[::2], bodies, strict=True))
