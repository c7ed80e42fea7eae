"""An execution's events, as lines for people."""

from collections.abc import AsyncGenerator, Iterator

from forebay.projections.history import History
from forebay.schemas import events
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.names import printable


async def execution_log(history: History, execution: Execution) -> AsyncGenerator[bytes]:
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
