"""The files that tell people about an execution."""

import codecs
import csv
import io
import re
from collections.abc import AsyncGenerator, Iterable, Iterator

from forebay.projections.history import History
from forebay.schemas import events
from forebay.schemas.errors import RefusedError
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.names import printable
from forebay.schemas.options import ReadOptions
from forebay.schemas.validations import Reject, RejectFilter

# Where a spreadsheet may start a cell, whichever delimiter it expects, and see a formula in it.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*(?:[=@]|[-+](?![\d.,]+(?:[;\t\r\n]|$))))""")
_ENDINGS = {"crlf": "\r\n", "cr": "\r"}
_EXTENSIONS = {"json": "json", "jsonl": "jsonl", "fixed": "txt"}


async def error_file(history: History, execution: Execution) -> AsyncGenerator[bytes]:
    closing = await history.closing_result(execution)
    rows = execution.rows
    message = (
        execution.error.message
        if execution.error
        else f"{rows.rejected:,} of {rows.read:,} rows were rejected."
    )
    yield _as_csv([[message], [f"Execution {execution.id}"], closing.fields if closing else ()])
    async for rejects in history.all_rejects(execution):
        yield _as_csv([_message(reject), reject.record] for reject in rejects)


def _message(reject: Reject) -> str:
    place = f"Line {reject.line}" + (f" ({reject.member})" if reject.member else "")
    problems = (f"{e.field}: {e.message}" if e.field else e.message for e in reject.errors)
    return f"{place}: {' | '.join(problems)}"


def _as_csv(rows: Iterable[Iterable[str]]) -> bytes:
    written = io.StringIO()
    defused = ([_FORMULA.sub("'", cell) for cell in row] for row in rows)
    csv.writer(written, quoting=csv.QUOTE_ALL).writerows(defused)
    return written.getvalue().encode()


async def rejected_rows(
    history: History, execution: Execution, member: str | None
) -> tuple[str, AsyncGenerator[bytes]]:
    """The file's extension and its content."""
    closing = await history.closing_result(execution)
    headings = closing.headings if closing else ()
    if execution.status == "running":
        raise RefusedError(
            "still_running", "The rejected rows can be had once validation has ended."
        )
    if any(h.text is None for h in headings) or await history.has_truncated_rejects(execution):
        raise RefusedError(
            "record_truncated",
            "A rejected row or its header is too long to be kept whole. Take it from the file.",
        )
    chosen = [heading for heading in headings if member in (None, heading.member)]
    if len({(heading.text, heading.read.format, heading.read.delimiter) for heading in chosen}) > 1:
        listed = ", ".join(heading.member or "" for heading in chosen[:20])
        raise RefusedError(
            "members_differ",
            f"The members are written differently. Choose one with `member`: {listed}",
        )
    text, read = (chosen[0].text or "", chosen[0].read) if chosen else ("", ReadOptions())

    async def content() -> AsyncGenerator[bytes]:
        encoding, ending = read.encoding or "utf-8", _ENDINGS.get(read.row_delimiter or "", "\n")
        encode = codecs.getincrementalencoder(encoding)("backslashreplace").encode
        is_array, separator = read.format == "json", ""
        mark = "\ufeff" * encoding.startswith(("utf-16", "utf-32"))
        yield encode(mark + ("[" if is_array else text and text + ending))
        async for rejects in history.all_rejects(execution, RejectFilter(member=member)):
            if is_array:
                yield encode(separator + ",".join(f"\n{reject.record}" for reject in rejects))
                separator = ","
            else:
                yield encode("".join(reject.record + ending for reject in rejects))
        yield encode("\n]\n" * is_array)

    return _EXTENSIONS.get(read.format or "", "csv"), content()


async def log(history: History, execution: Execution) -> AsyncGenerator[bytes]:
    facts = await history.facts(execution)
    # The warnings and the error's details belong to the last attempt.
    ends = [
        fact
        for fact in facts
        if isinstance(fact.event, events.ValidationCompleted | events.ExecutionFailed)
    ]
    results = await history.step_results([execution.id]) if execution.plan else {}
    for fact in facts:
        name = fact.event.type.removeprefix("forebay.")
        lines = (
            [("warning", warning) for warning in execution.warnings] if fact in ends[-1:] else []
        )
        lines.append((name, " ".join(_details(fact.event, execution))))
        if isinstance(fact.event, events.OperationEnded):
            result = results.get((execution.id, fact.event.step))
            lines += [("error", result.error)] if result and result.error else []
        stamp = fact.time.isoformat(timespec="milliseconds")
        yield "".join(
            f"{stamp}  {label:<21} {printable(text)}".rstrip() + "\n" for label, text in lines
        ).encode()


def _details(event: events.Event, execution: Execution) -> Iterator[str]:
    match event:
        case events.UploadStarted(mode=mode, request=request):
            yield f"{request.filename or 'A file'} from {request.sender}, mode {mode}"
            if request.rerun_of:
                yield f"(a rerun of {request.rerun_of} by {request.rerun_by})"
        case events.UploadCompleted(content=content):
            yield f"{content.size:,} bytes, SHA-256 {content.sha256}"
        case events.ValidationStarted(attempt=attempt):
            yield f"attempt {attempt}"
        case events.ValidationCompleted(findings=findings):
            yield _counts(findings.rows)
        case events.DatasetDefined(version=version):
            yield f"version {version}"
        case events.LoadCompleted(rows=rows) | events.DryRunCompleted(rows=rows):
            yield _counts(rows)
        case events.LoadHeld(holds=holds):
            yield from (hold.message for hold in holds)
        case events.LoadApproved(approval=approval):
            yield f"by {approval.by}"
        case events.ExecutionTerminated(by=by):
            yield f"by {by}"
        case events.DuplicateFound(original=original):
            yield f"of {original}"
        case events.ExecutionRolledBack(by=by, replaced_by=replacement):
            yield f"by {by}" + (f", replaced by {replacement}" if replacement else "")
        case events.ExecutionDeleted(by=by, scope=scope):
            yield f"by {by}, scope {scope}"
        case events.JobStarted(job=job, request=request):
            yield " ".join(
                filter(None, (job.kind, "to" * job.to, job.target, f"by {request.sender}"))
            )
        case events.TableRefolded(rows=rows) | events.TableDropped(rows=rows):
            yield _counts(rows)
        case events.OperationStarted(step=at) | events.OperationCommitting(step=at):
            yield _title(execution, at)
        case events.OperationEnded(step=at, outcome=outcome):
            yield f"{_title(execution, at)}:"
            yield outcome.error.code if outcome.error else "completed"
            yield from [f"with {outcome.rows:,} rows"] if outcome.rows is not None else ()
            yield from filter(None, (*outcome.executions, outcome.job, outcome.note))
        case events.JobFailed(error=error):
            yield f"{error.code}: {error.message}"
        case events.ExecutionFailed() if execution.error:
            yield f"{execution.error.code}: {execution.error.message}"


def _title(run: Execution, at: int) -> str:
    assert run.plan is not None
    operation = run.plan.steps[at].operation
    return " ".join(filter(None, (operation.id, operation.type, operation.title)))


def _counts(rows: Rows) -> str:
    counts = {name: getattr(rows, name) for name in rows.__struct_fields__}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "no rows"
