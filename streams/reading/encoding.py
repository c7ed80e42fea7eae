"""Which encoding a file is in. chardet decides."""

from collections import defaultdict

import chardet

# The other code pages that chardet knows differ from these in a few letters, which it cannot tell
# apart in short values. They need the `encoding` option.
_EXTENDING_ASCII = (
    *("ascii", "utf-8", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp1257", "cp874", "cp850", "cp866", "koi8-r", "cp932", "gb18030", "big5hkscs", "cp949"),
)
_UNICODE = ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
EBCDIC = "cp1140"
# By far the commonest code page, so a rival must win clearly.
_WEIGHTS = {"cp1252": 1.6}
_LINES = 20


def detect_encoding(sample: bytes, *, after_ascii: bool = False) -> str | None:
    """None if the sample does not show it."""
    if sample.isascii() and b"\0" not in sample:
        return None
    # In a table the few telling lines drown among the digits, so each also gets a say of its own.
    telling = [line for line in sample.split(b"\n") if not line.isascii() and b"\0" not in line]
    candidates: tuple[str, ...] = _EXTENDING_ASCII + (() if after_ascii else _UNICODE)
    candidates += () if after_ascii or b"\n" in sample else (EBCDIC,)
    votes: defaultdict[str, float] = defaultdict(float)
    for text in (sample, *telling[:_LINES]):
        for guess in chardet.detect_all(
            text, ignore_threshold=True, include_encodings=candidates, compat_names=False
        ):
            if (name := guess["encoding"]) and name != "ascii":
                votes[name.removesuffix("-sig")] += guess["confidence"] * _WEIGHTS.get(name, 1)
    return max(votes, key=votes.__getitem__, default=None)
