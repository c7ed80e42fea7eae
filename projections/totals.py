"""What each event adds to the counters behind /metrics."""

from collections.abc import Iterator

from forebay.schemas import events
from forebay.schemas.execution import Execution

ROW_CLASSES = ("good", "bad", "ugly", "filtered")
_OUTCOMES = (
    events.LoadCompleted,
    events.DryRunCompleted,
    events.DuplicateFound,
    events.ExecutionFailed,
    events.ExecutionTerminated,
)
OUTCOMES = ("loaded", "validated", "duplicate", "failed", "terminated")
DURATION_BUCKETS = (0.05, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0, float("inf"))


def increments(
    event: events.Event, execution: Execution
) -> Iterator[tuple[tuple[str, str], float]]:
    """Pairs of (metric, label) and an amount. `execution` has the event applied."""
    if execution.kind != "load":
        return
    if isinstance(event, events.UploadCompleted):
        yield ("uploaded_bytes", ""), event.content.size
    if isinstance(event, _OUTCOMES):
        yield ("executions", execution.status), 1
    if isinstance(event, events.LoadCompleted) and execution.finished_at:
        for name in ROW_CLASSES:
            yield ("rows", name), getattr(event.rows, name)
        seconds = (execution.finished_at - execution.started_at).total_seconds()
        yield ("load_seconds", "sum"), seconds
        yield ("load_seconds", str(next(b for b in DURATION_BUCKETS if seconds <= b))), 1
