"""Executions and rejects as text for people."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import click

from forebay.schemas.automation.views import JobView, OperationView
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.names import printable, unqualify
from forebay.schemas.options import ReadOptions
from forebay.schemas.validations import Reject

_GOOD_ROWS_ARE = {"loaded": "loaded", "waiting": "waiting", "validated": "would load"}


def columns(rows: Iterable[Sequence[str]], indent: str = "") -> Iterator[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield indent + "   ".join(map(str.ljust, row, widths)).rstrip()


def print_columns(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    for line in columns(rows, indent):
        click.echo(line)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def duration(work: Execution | JobView | OperationView) -> str:
    if work.started_at is None or work.finished_at is None:
        return ""
    return f"{(work.finished_at - work.started_at).total_seconds():.1f} s"


def summary(execution: Execution) -> str:
    rows = execution.rows
    target = f"{execution.filename or 'upload'} → {'.'.join(unqualify(execution.table))}"
    if execution.duplicate_of:
        return printable(
            f"{target}   already loaded by {execution.duplicate_of}; --force loads it again"
        )
    if execution.status not in _GOOD_ROWS_ARE:
        reason = f": {execution.error.message}" if execution.error else ""
        return printable(f"{target}   {execution.status}{reason}")
    good = f"{rows.good:,} {_GOOD_ROWS_ARE[execution.status]}"
    if written := _written(rows):
        good += f" ({written})"
    counts = [f"{rows.read:,} read", good, f"{rows.rejected:,} rejected"]
    counts += [f"{rows.filtered:,} filtered"] * bool(rows.filtered)
    counts += [f"{rows.deleted:,} deleted"] * bool(rows.deleted)
    return "   ".join([printable(target), *counts, duration(execution)]).rstrip()


def _written(rows: Rows) -> str:
    """Empty if the good rows were simply inserted."""
    if not (rows.updated or rows.unchanged or rows.superseded):
        return ""
    kinds = ("inserted", "updated", "unchanged", "superseded")
    return ", ".join(f"{getattr(rows, kind):,} {kind}" for kind in kinds if getattr(rows, kind))


def counted(rows: int) -> str:
    return f"{rows:,} {'row' if rows == 1 else 'rows'}"


def changes(rows: Rows) -> str:
    """What a job did to a table."""
    counts = {"deleted": rows.deleted, "updated": rows.updated, "inserted": rows.inserted}
    listed = [f"{counted(count)} {verb}" for verb, count in counts.items() if count]
    return ", ".join(listed) or "no row changed"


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
    steps, rows, content = execution.steps, execution.rows, execution.content
    facts = {
        "Execution": execution.id,
        "Dataset": f"{execution.dataset} ({execution.table})",
        "Job": execution.job and " ".join(filter(None, (execution.kind, execution.job.target))),
        "File": execution.filename,
        "Size": content and f"{content.size:,} bytes, SHA-256 {content.sha256}",
        "Format": execution.reading and format_of(execution.reading.sources[0].read),
        "Mode": execution.mode,
        "Status": execution.status,
        "Error": execution.error and f"{execution.error.message} [{execution.error.code}]",
        "Steps": execution.upload and f"{steps.acquisition}, {steps.validation}, {steps.load}",
        "Changed": not content and execution.job and changes(rows),
        "Rows": execution.upload
        and f"{rows.read:,} read = {rows.good:,} good + {rows.bad:,} bad + {rows.ugly:,} ugly "
        f"+ {rows.filtered:,} filtered",
        "Written": content and _written(rows),
        "Held": " ".join(hold.message for hold in execution.holds),
        "Rerun of": execution.request.rerun_of,
        "Undid": ", ".join(execution.undone),
        "Process": execution.request.process_id,
        "Source": execution.request.source,
        "Part of job": execution.request.jobs[-1] if execution.request.jobs else None,
        "Erasure": execution.erasure,
        "Duplicate of": execution.duplicate_of,
        "Replaced by": execution.replaced_by,
        "Load number": execution.load_number,
        "Took": duration(execution),
    }
    listed = [(label, str(value)) for label, value in facts.items() if value]
    listed += [
        (action.what.replace("_", " ").capitalize(), f"{local_time(action.at)} by {action.by}")
        for action in execution.actions
    ]
    return columns([*listed, *(("Warning", warning) for warning in execution.warnings)])
