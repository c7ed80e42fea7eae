"""Which dialect a sample of delimited text is in."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from forebay.schemas.options import ReadOptions
from forebay.streams.reading.dialect import Dialect
from forebay.streams.reading.grid import kind_of
from forebay.streams.reading.records import split_records
from forebay.streams.reading.text import line_bounds

# In order of preference on a tie: text holds commas by chance far more often than it holds tabs.
_COMMON = ("\t", ";", "|", ",")
# These count only if they cut every record alike.
_RARE = ("\x1f", "\x01", "^", "~", " ")
_RECORDS = 100
_NUMBER_WITH_COMMAS = re.compile(r"[-($€£¥\s]*[\d.]+(,[\d.]+)*[-)%$€£¥\s]*")


@dataclass
class _Trial:
    """A sample, cut up by one dialect."""

    dialect: Dialect
    sample: bytes
    final: bool

    @cached_property
    def rows(self) -> list[list[str]]:
        """A broken record has no cells."""
        records = split_records(self.sample, self.dialect, self.final)
        broken = set(records.broken)
        filled = [(at, record) for at, record in enumerate(records.first(1000)) if record.strip()]
        uncommented = [(at, record) for at, record in filled if not record.startswith(b"#")]
        chosen = dict((uncommented or filled)[:_RECORDS])
        rows = records.cells(list(chosen.values()), self.dialect)
        return [[] if at in broken else row for at, row in zip(chosen, rows, strict=True)]

    @cached_property
    def fit(self) -> float:
        """The share of records that have the commonest number of fields, above one."""
        widths = Counter(len(row) for row in self.rows if len(row) > 1)
        return max(widths.values()) / len(self.rows) if widths else 0

    @property
    def is_table(self) -> bool:
        """False for one column of values that happen to hold the delimiter."""
        if not self.fit:
            return False
        if self.dialect.delimiter in _RARE:
            has_values = any(map(kind_of, self.rows[-1])) and not any(map(kind_of, self.rows[0]))
            aligned = any("" in row for row in self.rows)
            is_prose = len(self.rows[-1]) < 3 or kind_of(" ".join(self.rows[-1])) == "date"
            by_spaces = has_values and not aligned and not is_prose
            return self.fit == 1 and (self.dialect.delimiter != " " or by_spaces)
        titles = next(index for index, row in enumerate(self.rows) if len(row) > 1)
        if not titles:
            return True
        body = self.rows[titles:]
        if len(body) < 2 or sum(len(row) > 1 for row in body) <= len(body) / 2:
            return False
        return self.dialect.delimiter != "," or not all(map(self._is_one_value, body))

    def _is_one_value(self, row: list[str]) -> bool:
        """Whether the cells read as `1,5` or `Smith, Ann`, cut at the comma."""
        spaced = self.dialect.skip_space or all(cell.startswith(" ") for cell in row[1:])
        if spaced and not any(map(kind_of, row[1:])):
            return True
        return bool(_NUMBER_WITH_COMMAS.fullmatch(",".join(row)))

    def vary(self, **changes: str | bool) -> "_Trial":
        return _Trial(replace(self.dialect, **changes), self.sample, self.final)  # type: ignore[arg-type]


def sniff(
    sample: bytes, final: bool, options: ReadOptions, usual: ReadOptions
) -> tuple[Dialect, float]:
    """The dialect, and the share of the sample's records that agree with it."""
    bounds = line_bounds(sample, final)
    comments = sample.count(b"\n#") if b"#" in sample else 0
    if len(bounds) > (lines := 2 * _RECORDS + comments):
        sample, final = sample[: bounds[lines]], False
    quote = '"' if options.quote is None else options.quote
    base = _Trial(Dialect("", quote, options.escape or "", bool(options.skip_space)), sample, final)
    if options.delimiter is not None:
        trial = _refine(base.vary(delimiter=options.delimiter), options)
        return trial.dialect, trial.fit
    delimiters = dict.fromkeys([*filter(None, [usual.delimiter]), *_COMMON, *_RARE])
    best: _Trial | None = None
    for delimiter in delimiters:
        count, in_first_line = sample.count(delimiter.encode()), sample.find(delimiter.encode())
        scarce = count < min(len(bounds), _RECORDS) / 10 and in_first_line > bounds[:2].max()
        if not count or scarce or delimiter in (quote, options.escape):
            continue
        if best and (best.fit == 1 or (delimiter in _RARE and best.fit > 0.5)):
            break
        trial = _refine(base.vary(delimiter=delimiter), options)
        if trial.is_table and (best is None or trial.fit > best.fit):
            best = trial
    if best is None:
        return base.dialect, 0
    return best.dialect, best.fit


def _refine(trial: _Trial, options: ReadOptions) -> _Trial:
    """Depart from the standard quoting only where the sample asks for it."""
    sample, separator = trial.sample, trial.dialect.separator.encode()
    if options.skip_space is None and separator != b" " and separator + b" " in sample:
        spaced = trial.vary(skip_space=True)
        if _is_spaced(trial) or (
            separator + b' "' in sample and trial.fit < 1 and spaced.fit > trial.fit
        ):
            trial = spaced
    if (
        options.quote is None
        and _has_quoted_field(trial, "'")
        and not _has_quoted_field(trial, '"')
    ):
        single = trial.vary(quote="'")
        wrapped = any(len(cell) > 1 and cell[0] == cell[-1] == "'" for cell in trial.rows[0])
        if single.fit > trial.fit or (single.fit == trial.fit and wrapped):
            trial = single
    escapes = (b"\\" + separator, b"\\" + trial.dialect.quote.encode())
    if options.escape is None and any(escape in sample for escape in escapes):
        escaped = trial.vary(escape="\\")
        if escaped.fit > trial.fit or escaped.rows.count([]) < trial.rows.count([]):
            trial = escaped
    return trial


def _has_quoted_field(trial: _Trial, quote: str) -> bool:
    if quote.encode() not in trial.sample or quote == trial.dialect.delimiter or not trial.rows:
        return False
    pattern = rf"(?:^|[\r\n{re.escape(trial.dialect.separator)}]) ?{quote}"
    return re.search(pattern.encode(), trial.sample) is not None


def _is_spaced(trial: _Trial) -> bool:
    rows = [row for row in trial.rows if any(row[1:])]
    if not (rows and any(cell.startswith(" ") for cell in rows[0][1:])):
        return False
    # A cell that needed quotes may have come without the space.
    needs_quotes = re.compile(f'[{re.escape(trial.dialect.separator)}"\n]').search
    spaced = sum(all(c[:1] in ("", " ") or needs_quotes(c) for c in row[1:]) for row in rows)
    return spaced > 0.9 * len(rows)
