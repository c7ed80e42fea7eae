"""What each event adds to the counters behind /metrics."""

from collections.abc import Iterator
from datetime import datetime

from forebay.schemas import events
from forebay.schemas.execution import Execution

# A metric and its label, and an amount.
Increment = tuple[tuple[str, str], float]

ROW_CLASSES = ("good", "bad", "ugly", "filtered")
_OUTCOMES = (
    events.LoadCompleted,
    events.DryRunCompleted,
    events.DuplicateFound,
    events.ExecutionFailed,
    events.ExecutionTerminated,
    events.ExecutionRolledBack,
)
OUTCOMES = ("loaded", "validated", "duplicate", "failed", "terminated", "rolled_back")
_RUN_ENDINGS = (events.JobCompleted, events.JobFailed, events.ExecutionTerminated)
JOB_STATUSES = ("completed", "completedWithError")
STEPS = ("acquisition", "validation", "load")
DURATION_BUCKETS = (
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    15.0,
    60.0,
    300.0,
    1800.0,
    float("inf"),
)


def increments(event: events.Event, execution: Execution) -> Iterator[Increment]:
    """`execution` has the event applied."""
    if (content := execution.content) and execution.upload and execution.upload.id == execution.id:
        if isinstance(event, events.UploadCompleted | events.RowsExported | events.JobStarted):
            yield ("uploaded_bytes", ""), content.size
        if isinstance(event, events.ErasureCompleted):
            yield ("erased_bytes", ""), content.size
    if execution.kind == "run" and isinstance(event, _RUN_ENDINGS):
        yield ("jobs", JOB_STATUSES[bool(execution.error)]), 1
    if execution.kind != "load":
        return
    if isinstance(event, _OUTCOMES):
        yield ("executions", execution.status), 1
    if isinstance(event, events.LoadCompleted):
        for name in ROW_CLASSES:
            yield ("rows", name), getattr(event.rows, name)
        yield from _observed("acquisition", execution.started_at, execution.uploaded_at)
        yield from _observed("validation", execution.attempted_at, execution.validated_at)
        yield from _observed("load", execution.validated_at, execution.finished_at)
        if execution.approval is None:  # or it would time a person
            yield from _observed("last_byte", execution.uploaded_at, execution.finished_at)


def _observed(histogram: str, start: datetime | None, end: datetime | None) -> Iterator[Increment]:
    if start and end:
        seconds = max((end - start).total_seconds(), 0)
        yield (histogram, "sum"), seconds
        yield (histogram, str(next(bound for bound in DURATION_BUCKETS if seconds <= bound))), 1
