"""Users' SQL as statements, with a gap for each value that is to be bound.

`${name}` is a value, and so is a literal with one in it. In double quotes it is part of a name.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forebay.schemas.automation.parameters import REFERENCE, Parameters, has_reference
from forebay.schemas.errors import UsageError
from forebay.schemas.names import MAX_NAME_BYTES, quote

_TOKEN = re.compile(
    rf"""(?P<space>\s+|--[^\n\r]*)
      | (?P<comment>/\*)
      | (?P<reference>{REFERENCE})
      | (?P<escaped>[eE]'(?:[^'\\]|\\.|'')*+')
      | (?:(?P<type>(?i:date|interval|time(?:stamp)?(?:tz|\s+with(?:out)?\s+time\s+zone)?))\s*)?
        '(?P<literal>(?:[^']|'')*+)'(?=(?P<unit>\s*(?i:year|month|day|hour|minute|second)\b)?)
      | "(?P<name>(?:[^"]|"")*+)"
      | (?P<body>(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z))
      | (?P<word>\w(?:\w|\$(?!\{{))*)
      | .""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ENDS_TRANSACTION = re.compile(
    r"(begin|start|commit|end|abort|prepare\s+transaction|rollback(?!\s+to\b))\b", re.IGNORECASE
)


class Statement(NamedTuple):
    # The text around the values.
    pieces: list[str]
    values: list[str]

    def text(self, gaps: Sequence[str]) -> str:
        return "".join(piece + gap for piece, gap in zip(self.pieces, [*gaps, ""], strict=True))


def statements(sql: str, parameters: Parameters) -> list[Statement]:
    found, depth = [Statement([""], [])], 0
    for token in _tokens(sql):
        pieces, values = found[-1]
        word = (token["word"] or "").lower()
        if word == "atomic" or (depth and word in ("case", "end")):  # a function's body
            is_body = word == "atomic" and pieces[-1].rstrip().lower().endswith("begin")
            depth += is_body + (word == "case") - (word == "end")
        if token[0] == ";" and not depth:
            found.append(Statement([""], []))
        elif token["reference"] or has_reference(token["literal"] or ""):
            if (
                token["unit"] and (token["type"] or "").lower() == "interval"
            ):  # a cast means seconds
                raise UsageError(
                    "invalid_sql", "Put the unit inside the quotes: interval '${n} days'."
                )
            values.append(
                parameters.fill(token["reference"] or token["literal"].replace("''", "'"))
            )
            pieces.append(f"::{token['type']}" if token["type"] else "")
        else:
            pieces[-1] += _plain(token, parameters)
    found = [each for each in found if each.values or each.pieces[0].strip()]
    if not found:
        raise UsageError("invalid_sql", "The SQL is empty.")
    if any(_ENDS_TRANSACTION.match(each.pieces[0].lstrip()) for each in found):
        raise UsageError(
            "invalid_sql", "An operation is one transaction. Leave out BEGIN, COMMIT and ROLLBACK."
        )
    return found


def one_query(sql: str, parameters: Parameters) -> Statement:
    first, *others = statements(sql, parameters)
    if others:
        raise UsageError("invalid_sql", f"This takes one query, not {len(others) + 1} statements.")
    return first


def names_in(found: Sequence[Statement]) -> set[str]:
    """All that may be a table's name."""
    text = " ".join(piece for each in found for piece in each.pieces)
    quoted = (name.replace('""', '"') for name in re.findall(r'(?="((?:[^"]|""){1,63})")', text))
    return {*quoted, *re.findall(r"\w+", text.lower())}


def identifier(name: str) -> str:
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES:  # PostgreSQL would cut it in silence
        raise UsageError("invalid_name", f"A name takes 1 to {MAX_NAME_BYTES} bytes: {name!r}.")
    return quote(name)


def _plain(token: re.Match[str], parameters: Parameters) -> str:
    if token["space"] or token["comment"]:
        # Two literals on two lines are one.
        return "\n" if "\n" in token[0] else " "
    if token["name"]:
        return identifier(parameters.fill(token["name"].replace('""', '"')))
    if token["literal"]:
        return parameters.fill(token[0])
    if has_reference(token[0]):
        raise UsageError(
            "invalid_sql", "A parameter cannot be bound inside $$…$$ or E'…'. Move it outside."
        )
    return token[0]


def _tokens(sql: str) -> Iterator[re.Match[str]]:
    at = 0
    while token := _TOKEN.match(sql, at):
        yield token
        at, depth = token.end(), bool(token["comment"]) + 0
        while depth:  # comments nest
            if (mark := _COMMENT_MARK.search(sql, at)) is None:
                raise UsageError("invalid_sql", "A comment that starts with /* never ends.")
            at, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
