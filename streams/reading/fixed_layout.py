"""Where the columns of fixed-width text lie, judged by the places that are blank in every line."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forebay.schemas.columns import Array
from forebay.streams.reading.grid import kind_of

Span = tuple[int, int]

RULE = r"^[-=_+| ]*(--|==|__)[-=_+| ]*$"
_PADDED = re.compile(r"\S {2,}\S|^ +\S+ +\S")
_MAX_CELLS = 20_000_000


class Layout(NamedTuple):
    # They adjoin, and the last is open-ended, so that no text is ever passed over.
    spans: list[Span]
    # Stretches that belong to no column. A word that starts in one is an unforeseen column.
    unused: Sequence[Span] = ()
    # Whether a single space is all that parts two of the columns.
    tight: bool = False


OPEN_END = 99_999_999


def find_layout(lines: Sequence[str], *, surely: bool) -> Layout | None:
    """None if the lines do not stand in columns. With `surely`, they need not look padded."""
    # The rule under a report's headings has a stretch of dashes for each column.
    for rule in (line for line in lines[1:10] if re.fullmatch(r" *-{2,}( +-{2,})+ *", line)):
        starts = [dashes.start() for dashes in re.finditer("-+", rule)]
        return Layout(list(pairwise([0, *starts[1:], OPEN_END])))
    lines = [line.rstrip() for line in lines if line.strip() and not re.match(RULE, line)]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    padded = [n for n, line in enumerate(lines) if _PADDED.search(line)]
    if not lines or (not surely and (len(lines) < 2 or 2 * len(padded) < len(lines))):
        return None
    if padded:  # titles and footers are prose, and would hide the gaps
        length = mode(map(len, lines))
        tabular = [*padded, *(n for n, line in enumerate(lines) if len(line) == length)]
        first, last = min(tabular), max(tabular)
        while first and _fits(lines[first - 1], lines[first : last + 1]):
            first -= 1
        lines = lines[first : last + 1]
    width = max(map(len, lines))
    lines = lines[: max(_MAX_CELLS // width, 2)]
    used = _used(lines, width)
    # A line that runs right across a gap in nearly all the others is broken, and has no say.
    gaps = _runs(used.sum(axis=0) <= len(lines) // 20)
    inner = [used[:, a:b].all(axis=1) for a, b in gaps if a > 0 and b < width and b - a > 1]
    sound = ~np.logical_or.reduce(inner) if inner else np.ones(len(lines), bool)
    used = used[sound] if sound.any() else used
    spans = _join_words(_runs(used.any(axis=0)), used, lines[0])
    return _with_gaps(spans, used) if len(spans) > 1 or surely else None


def _used(lines: Sequence[str], width: int) -> Array:
    characters = np.array(lines, f"U{width}").view(np.uint32).reshape(len(lines), width)
    return characters > ord(" ")


def _fits(line: str, table: Sequence[str]) -> bool:
    """Whether a line with no padding, such as a tight header, keeps to the table's gaps."""
    used = _used([line, *table[:200]], max(map(len, [line, *table[:200]])))
    columns = _runs(used[1:].any(axis=0))
    bridges = (used[0, a[1] : b[0]].all() for a, b in pairwise(columns) if b[0] - a[1] > 1)
    return 2 * len(line.split()) > len(columns) and not any(bridges)


def _runs(flags: ArrayLike) -> list[Span]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _join_words(spans: list[Span], used: Array, top_line: str) -> list[Span]:
    """One space within a name or a value lines up by chance, and is no gap."""
    has_header = not any(map(kind_of, top_line.split()))
    joined = spans[:1]
    for start, end in spans[1:]:
        before, edge = joined[-1]
        lacks_name = not (used[0, start:end].any() and used[0, before:edge].any())
        lacks_values = not (used[1:, start:end].any() and used[1:, before:edge].any())
        continues_name = lacks_values and not used[1:, start:end].any()
        stray = lacks_name or (continues_name and used[0, edge - 1] and used[0, start])
        if has_header and start - edge == 1 and stray:
            joined[-1] = before, end
        else:
            joined.append((start, end))
    return joined


def _with_gaps(spans: list[Span], used: Array) -> Layout:
    """Give each gap to the column that would grow into it."""

    def is_right_aligned(span: Span) -> bool:
        cells = used[1:, span[0] : span[1]]
        cells = cells[cells.any(axis=1)]
        return bool(len(cells) and cells[:, -1].all() and not cells[:, 0].all())

    cuts, unused = [0], []
    for left, right in pairwise(spans):
        match is_right_aligned(left), is_right_aligned(right):
            case True, True:
                cuts.append(left[1])
            case False, True:
                cuts.append((left[1] + right[0]) // 2)
            case grows_away, _:
                cuts.append(right[0])
                unused += [(left[1], right[0])] * grows_away
    return Layout(
        list(pairwise([*cuts, OPEN_END])), unused, any(b[0] - a[1] == 1 for a, b in pairwise(spans))
    )
