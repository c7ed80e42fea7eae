"""Executions and rejects as text for people."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from forebay.schemas.execution import Execution
from forebay.schemas.names import unqualify
from forebay.schemas.options import ReadOptions
from forebay.schemas.validations import Reject


def printable(text: str) -> str:
    """A file's text must not drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def columns(rows: Iterable[Sequence[str]], indent: str = "") -> Iterator[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield indent + "   ".join(map(str.ljust, row, widths)).rstrip()


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def duration(execution: Execution) -> str:
    if execution.finished_at is None:
        return ""
    return f"{(execution.finished_at - execution.started_at).total_seconds():.1f} s"


def summary(execution: Execution) -> str:
    rows = execution.rows
    target = f"{execution.filename or 'upload'} → {'.'.join(unqualify(execution.table))}"
    if execution.status != "loaded":
        reason = f": {execution.error.message}" if execution.error else ""
        return printable(f"{target}   {execution.status}{reason}")
    counts = [f"{rows.read:,} read", f"{rows.good:,} loaded", f"{rows.rejected:,} rejected"]
    counts += [f"{rows.filtered:,} filtered"] * bool(rows.filtered)
    return "   ".join([printable(target), *counts, duration(execution)])


def format_of(read: ReadOptions) -> str:
    parts = [read.format, read.encoding, read.delimiter and f"delimiter {read.delimiter!r}"]
    parts += [read.sheet and f"sheet {read.sheet!r}", read.spans and f"spans {read.spans}"]
    parts += [read.row_delimiter, "no header" if read.header is False else None]
    return ", ".join(filter(None, parts))


def reject_lines(rejects: Iterable[Reject], indent: str = "") -> Iterator[str]:
    return columns(
        (
            (
                f"{reject.member or ''} line {reject.line:,}".lstrip(),
                error.field or "",
                error.message,
            )
            for reject in rejects
            for error in reject.errors
        ),
        indent,
    )


def details(execution: Execution) -> Iterator[str]:
    steps, rows, content = execution.steps, execution.rows, execution.upload.content
    facts = {
        "Execution": execution.id,
        "Dataset": f"{execution.dataset} ({execution.table})",
        "File": execution.filename,
        "Size": content and f"{content.size:,} bytes, SHA-256 {content.sha256}",
        "Format": execution.reading and format_of(execution.reading.sources[0].read),
        "Mode": execution.mode,
        "Status": execution.status,
        "Error": execution.error and f"{execution.error.message} [{execution.error.code}]",
        "Steps": f"{steps.acquisition}, {steps.validation}, {steps.load}",
        "Rows": f"{rows.read:,} read = {rows.good:,} good + {rows.bad:,} bad + {rows.ugly:,} ugly "
        f"+ {rows.filtered:,} filtered",
        "Load number": execution.load_number,
        "Started": local_time(execution.started_at),
        "Took": duration(execution),
    }
    listed = [(label, str(value)) for label, value in facts.items() if value]
    return columns([*listed, *(("Warning", warning) for warning in execution.warnings)])
