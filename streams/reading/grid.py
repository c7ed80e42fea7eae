"""Where the table lies in a grid of cells: under which titles, and with or without a header."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile, zip_longest

from forebay.streams.reading.context import Context, excerpt

Row = Sequence[str]

_KINDS = re.compile(
    r"\s*(?:(?P<date>\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:[ T].*)?|\d{1,2}:\d\d.*)"
    r"|(?P<number>[-+($€£¥ ]*[.,]?\d[\d.,' \xa0]*(?:e[-+]?\d+)?[-)%$€£¥ ]*)"
    r"|(?P<boolean>true|false))\s*",
    re.IGNORECASE,
)
_YEAR = re.compile(r"\s*(19|20)\d\d\s*")
_UNIT = re.compile(
    r"[(\[]\D{1,20}[)\]]|[$€£¥%]|°[CF]?|EUR|USD|GBP|pcs|min|h"
    r"|[kMmcµ]?(g|m|l|s|W|Wh|V|A|Pa|Hz)[²³]?(/\w{1,3})?"
)
_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "\\n"})
_NINES = str.maketrans("012345678", "9" * 9)
SAMPLE_ROWS = 250
_PROBED_ROWS = 30


def kind_of(cell: str) -> str | None:
    """A rough idea of a cell's type, enough to tell a value from a name."""
    match = _KINDS.fullmatch(cell) if len(cell) < 100 else None
    return match.lastgroup if match else None


def filled(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def quoted(row: Row) -> str:
    return excerpt(" ".join(cell.strip() for cell in row if cell.strip()))


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...] | None
    # Indexes into the sample: the header or first row of data, and the first row of data.
    top: int
    start: int
    # The columns from `left` up to `right` are the table's. Any others are empty.
    left: int
    right: int
    # The sample's rows of data.
    rows: Sequence[Row]
    # The columns that hold numbers, dates or booleans.
    typed: frozenset[int]

    @property
    def width(self) -> int:
        return self.right - self.left


def find_table(
    rows: Sequence[Row], lines: Sequence[int], context: Context, *, trim: bool = True
) -> Table:
    """`rows` is a sample from the top of the file, with at least one that is not blank."""
    grid = _Grid(rows)
    if known := context.known:
        top = bisect_left(lines, context.first_line + (known.skip_lines or 0))
        has_header = bool(known.header)
    else:
        top, has_header = grid.find_top(context)
    for row, line in zip(rows[:top], lines, strict=False):
        if not is_blank(row):
            context.warn(f"Line {line:,} is above the table and was not loaded: {quoted(row)}")
    if not has_header and context.options.header is None:
        context.warn(f"No header was found. If line {lines[top]:,} is one, set `header=true`.")

    if (
        has_header
        and not (context.options.header or context.is_field)
        and any(map(kind_of, rows[top]))
    ):
        context.warn(
            f"Line {lines[top]:,} was taken as the header. If it is data, set `header=false`."
        )

    names, start = rows[top], top + has_header
    if has_header and start < len(rows):
        below, place = rows[start], f"Line {lines[start]:,}"
        joined = grid.is_second_header(below) and _joined_names(names, below, grid.kinds)
        if joined or _is_rule(below) or _is_units(below, grid.kinds):
            context.warn(f"{place} belongs to the header and was not loaded: {quoted(below)}")
            names, start = joined or names, start + 1
        elif grid.is_second_header(below):
            context.warn(f"{place} was read as a row, but may be a second header: {quoted(below)}")
    body = [row for row in rows[start:] if not is_blank(row)]
    if not body:
        context.warn(f"The file has no rows under its header: {quoted(rows[top])}")
    left, right = 0, len(names) if has_header else grid.width

    def is_unused(column: int) -> bool:
        return right - left > 1 and not any(_cell(row, column) for row in (names, *body))

    # A trailing delimiter, or a spreadsheet's margins, make columns with no name and no value.
    # Without a header, such a column may as well be one of the dataset's.
    if trim and has_header:
        while is_unused(left):
            left += 1
    while trim and is_unused(right - 1) and (has_header or right > context.field_count > 0):
        right -= 1
    context.check_columns(right - left)
    header = tuple(names[left:right]) if has_header else None
    typed = frozenset(column - left for column in grid.kinds)
    return Table(header, top, start, left, right, body, typed)


class _Grid:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._used = [index for index, row in enumerate(rows) if not is_blank(row)]
        plain = [rows[index] for index in self._used if not _is_comment(rows[index])]
        plain = plain[: 4 * _PROBED_ROWS] or [rows[index] for index in self._used]
        widths = Counter(len(row) for row in plain if len(row) > 1)
        self.width = widths.most_common(1)[0][0] if widths else 1
        self._most_filled = max(filled(row[: self.width]) for row in plain)
        self._below = list(islice(filter(self._is_full, plain), 1, _PROBED_ROWS + 1))
        self.kinds: dict[int, str] = {}
        for column, cells in enumerate(zip_longest(*self._below, fillvalue="")):
            kinds: Counter[str | None] = Counter()
            # Digits make no difference to a kind, so a column of numbers has few cells to look at.
            for shape, count in Counter("\0".join(cells).translate(_NINES).split("\0")).items():
                if shape.strip().lower() not in _MISSING:
                    kinds[kind_of(shape)] += count
            for kind, count in kinds.items():
                if kind and 2 * count >= kinds.total():
                    self.kinds[column] = kind

    def find_top(self, context: Context) -> tuple[int, bool]:
        """The table's first row, and whether that is a header."""
        rows, options = self._rows, context.options
        used = self._used if options.skip_lines is None else self._used[:1]
        if options.header is not False and (is_field := context.is_field):
            for index in used[: 4 * _PROBED_ROWS]:
                if 2 * sum(map(is_field, rows[index])) > filled(rows[index]) and (
                    self._is_full(rows[index]) or filled(rows[index]) > 1
                ):
                    return index, True
        if options.header is False:
            return next(
                (n for n in used if len(rows[n]) > 1 and not rows[n][0].startswith("# ")), used[0]
            ), False
        if options.skip_lines is not None:
            return used[0], options.header or not self._is_data(rows[used[0]])

        above = list(takewhile(lambda index: not self._starts_data(index), used))
        candidates = [index for index in above if self._is_full(rows[index])]
        if candidates:
            untitled = (index for index in candidates if not self._is_title(index))
            # Without typed columns every row is a candidate, and only the first few can be it.
            header = next(untitled, candidates[-1] if self.kinds else candidates[0])
            return header, True
        # A header can be mostly blank, as when pandas leaves its index unnamed.
        if above and len(last := rows[above[-1]]) == self.width and not self._is_data(last):
            sparse_title = filled(last) == 1 and last[0].strip()
            if not sparse_title:
                return above[-1], True
        return self._first_of_data(used), bool(options.header)

    def is_second_header(self, row: Row) -> bool:
        """Whether it has words wherever the rows below have numbers or dates."""
        cells = [_cell(row, column).lower() for column in self.kinds]
        return len(cells) > 1 and _MISSING.isdisjoint(cells) and not any(map(kind_of, row))

    def _first_of_data(self, used: Sequence[int]) -> int:
        def may_be_data(row: Row) -> bool:
            title = (len(row) == 1 and self.width > 1) or row[0].startswith("# ")
            sparse_text = self.kinds and filled(row) == 1 and 0 in self.kinds and row[0].strip()
            return self._is_data(row) or not (title or sparse_text)

        return next((index for index in used if may_be_data(self._rows[index])), used[0])

    def _is_full(self, row: Row) -> bool:
        return 2 * filled(row) > self._most_filled

    def _starts_data(self, index: int) -> bool:
        row = self._rows[index]
        if not self._is_full(row) or not self._is_data(row):
            return False
        # Statistical offices number the columns in a row above the header.
        numbers = [cell.strip() for cell in row if kind_of(cell)]
        numbering = len(numbers) > 2 and numbers == [str(n + 1) for n in range(len(numbers))]
        following = self._rows[index + 1 : index + 2]
        return not (numbering and following and self._is_names(following[0]))

    def _is_names(self, row: Row) -> bool:
        return filled(row) >= self._most_filled and not any(map(kind_of, row))

    def _is_data(self, row: Row) -> bool:
        if not self._below:  # a lone row
            return any(kind_of(cell) and not _YEAR.fullmatch(cell) for cell in row)
        if _is_periods(row) and not _is_periods(self._below[-1]):
            return False
        votes = 0
        for column, kind in self.kinds.items():
            cell = _cell(row, column)
            if cell.lower() not in _MISSING:
                votes += (
                    1 if kind_of(cell) == kind and not self._is_year_heading(cell, column) else -1
                )
        return votes > 0

    def _is_year_heading(self, cell: str, column: int) -> bool:
        def near(other: str) -> bool:
            return other.isdigit() and len(other) == 4

        return bool(_YEAR.fullmatch(cell)) and not all(
            near(_cell(row, column)) for row in self._below[:3]
        )

    def _is_title(self, index: int) -> bool:
        """Whether a row that is as wide as a header is prose all the same."""
        row, rest = self._rows[index], self._rows[index + 1 : index + 2]
        following = rest[0] if rest else row
        if _is_rule(row):
            return True
        if row[0].startswith("# ") or (
            row[0].rstrip().endswith(":") and not all(c.endswith(":") for c in row)
        ):
            return True
        double_spaced = all(map(is_blank, self._rows[index + 3 : index + 4]))
        return bool(self.kinds) and (
            _is_comment(row)
            or len(row) < self.width
            or any(map(kind_of, row))
            or not (filled(following) or double_spaced)
            or (
                _has_spaced_cells(row) and not (_has_spaced_cells(following) or _is_rule(following))
            )
        )


def _cell(row: Row, column: int) -> str:
    return row[column].strip() if column < len(row) else ""


def _is_periods(row: Row) -> bool:
    """Whether its values are years or months that run on, as the headings of a time series do."""
    values = [cell.strip() for cell in row if kind_of(cell)]
    if len(values) < 2 or not all(
        re.fullmatch(r"(19|20)\d\d([.-]\d\d)?", value) for value in values
    ):
        return False
    steps = {int(b[:4]) - int(a[:4]) for a, b in pairwise(values)}
    return len(set(values)) == len(values) and (steps <= {0, 1} or steps in ({-1}, {5}, {10}))


def _joined_names(upper: Row, lower: Row, typed: Collection[int]) -> Row | None:
    """`Sales Q1` and `Sales Q2`, where one heading spans several, as a merged cell does."""
    spanning: list[str] = []
    for name in upper:
        spanning.append(name.strip() or "".join(spanning[-1:]))
    names = [f"{name} {_cell(lower, column)}".strip() for column, name in enumerate(spanning)]
    alone, together = ({_cell(row, column) for column in typed} for row in (spanning, names))
    return names if len(alone) < len(together) else None


def _is_units(row: Row, typed: Collection[int]) -> bool:
    cells = {column: cell.strip() for column, cell in enumerate(row) if cell.strip(" -")}
    return any(column in typed for column in cells) and all(map(_UNIT.fullmatch, cells.values()))


def _is_rule(row: Row) -> bool:
    line = "|".join(row)
    return not line.strip("-=+:| ") and ("--" in line or "==" in line)


def _is_comment(row: Row) -> bool:
    return row[0].startswith(("#", "//"))


def _has_spaced_cells(row: Row) -> bool:
    rest = [cell for cell in row[1:] if cell]
    return bool(rest) and all(cell.startswith(" ") for cell in rest)
