"""Where the records of JSON text begin and end: one to a line, or as the objects of an array."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from forebay.schemas.columns import Array, from_bytes, to_mask
from forebay.schemas.errors import FileError
from forebay.streams.reading.context import Context, excerpt
from forebay.streams.reading.text import line_bounds


@dataclass(frozen=True)
class Spans:
    starts: Array
    ends: Array
    # The line on which each starts, from 0.
    lines: Array
    # How many of the text's bytes and line breaks are dealt with.
    taken: int
    lines_taken: int
    # Whether the array's closing bracket was reached.
    closed: bool = False


def split_lines(data: bytes, final: bool) -> Spans:
    """Each line that is not blank, with its line ending."""
    bounds = line_bounds(data, final)
    lines = np.arange(len(bounds) - 1)
    may_be_blank = np.flatnonzero(np.frombuffer(data, np.uint8)[bounds[:-1]] <= ord(" "))
    if len(may_be_blank):
        texts = from_bytes(data, bounds).take(may_be_blank)
        lines = np.delete(lines, may_be_blank[to_mask(pc.match_substring_regex(texts, r"^\s*$"))])
    return Spans(bounds[lines], bounds[lines + 1], lines, int(bounds[-1]), len(bounds) - 1)


def brackets(data: bytes, also: int | None = None) -> tuple[Array, Array]:
    """The brackets and braces outside strings, and the depth of nesting after each."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    array = np.frombuffer(data, np.uint8)
    folded = array | 0x20  # makes [ and ] into { and }
    opens, closes = folded == ord("{"), folded == ord("}")
    places = np.flatnonzero(opens | closes if also is None else opens | closes | (array == also))
    if len(places):
        is_quote = (array == ord('"')).view(np.uint8)
        # Whether the stretch before each place has an odd number of quotes.
        odd = np.bitwise_xor.reduceat(is_quote, np.concatenate(([0], places)))[:-1]
        places = places[np.bitwise_xor.accumulate(odd) == 0]
    return places, np.cumsum(opens[places].astype(np.int32) - closes[places])


def member_count(objects: bytes) -> int:
    """How many keys the objects have between them, a repeated one counting twice."""
    places, depths = brackets(objects, also=ord(":"))
    return int(
        np.count_nonzero((depths == 1) & (np.frombuffer(objects, np.uint8)[places] == ord(":")))
    )


class ObjectSplitter:
    """The values of an array whose opening bracket has been taken, or values one after another."""

    def __init__(self, in_array: bool, context: Context) -> None:
        self._in_array = in_array
        self._context = context

    def __call__(self, data: bytes, final: bool) -> Spans:
        places, depths = brackets(data)
        line_starts = line_bounds(data, final=False)

        def line_of(position: Array | int) -> Array:
            return np.asarray(np.searchsorted(line_starts, position, "right") - 1)

        closed = bool((depths < 0).any())
        inside = int(np.argmax(depths < 0)) if closed else len(places)
        ends = places[:inside][depths[:inside] == 0] + 1
        opened = places[:inside][np.concatenate(([0], depths))[:inside] == 0]
        starts, taken = opened[: len(ends)], int(ends[-1]) if len(ends) else 0
        if final and not closed and (self._in_array or len(opened) > len(ends)):
            raise FileError(
                "invalid_json",
                "The JSON ends in the middle: it is cut off, or a quote or a bracket is missing "
                f"after line {self._context.line + line_of(taken):,}.",
            )
        bounds = [0, *np.column_stack((starts, ends)).reshape(-1).tolist()]
        if closed or final:
            bounds.append(int(places[inside]) if closed else len(data))
            taken = bounds[-1] + closed
        gaps = from_bytes(data, np.array(bounds)).take(np.arange(0, len(bounds) - 1, 2))
        for gap in np.flatnonzero(~to_mask(pc.match_substring_regex(gaps, r"^\s*,?\s*$")))[:1]:
            stray = gaps[gap].as_py().lstrip(b", \t\r\n")
            line = self._context.line + line_of(bounds[2 * gap + 1] - len(stray))
            raise FileError(
                "invalid_json",
                f"Each record must be a JSON object, but line {line:,} has "
                f"{excerpt(stray[:200].decode(errors='replace'))}.",
            )
        return Spans(starts, ends, line_of(starts), taken, int(line_of(taken)), closed)
