"""The SQL, kept in .sql files. In each, a line `-- name: NAME` starts a statement."""

import re
from functools import cache
from importlib.resources import files

_PARAMETER = re.compile(r"(?<=\$)\d+")


def statements(file: str, **substitutions: str) -> dict[str, str]:
    return {name: body.format(**substitutions) for name, body in _templates(file).items()}


@cache
def joined(*writes: str) -> str:
    """One statement that takes the arguments of each in turn. No two may touch the same row."""
    parts, taken = [], 0
    for write in writes:
        texts, numbers = (
            _PARAMETER.split(write),
            [int(n) + taken for n in _PARAMETER.findall(write)],
        )
        parts.append("".join(f"{text}{n}" for text, n in zip(texts, [*numbers, ""], strict=True)))
        taken = max(numbers)
    earlier = ", ".join(f"write_{n} AS ({part})" for n, part in enumerate(parts[:-1]))
    return f"WITH {earlier} {parts[-1]}" if earlier else parts[-1]


@cache
def _templates(file: str) -> dict[str, str]:
    text = files(__name__).joinpath(f"{file}.sql").read_text()
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
