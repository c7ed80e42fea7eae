"""All that needs a person."""

from datetime import datetime

from msgspec import Struct

from forebay.schemas.automation.views import JobView
from forebay.schemas.errors import Failure
from forebay.schemas.execution import Execution


class Late(Struct, frozen=True):
    dataset: str
    due_at: datetime
    last_loaded_at: datetime | None


class Health(Struct, frozen=True, kw_only=True):
    """Of the whole installation."""

    unowned_partitions: int
    # For each topic that an agent reads, the records that it has yet to. None if Kafka is away.
    lag: dict[str, int] | None
    outbox_events: int
    outbox_age_seconds: float
    erasures_pending: int


class Overview(Struct, frozen=True, kw_only=True):
    waiting: list[Execution]
    # In the last seven days, unless the file has loaded since.
    failed: list[Execution]
    late: list[Late]
    # The stages and scenarios whose latest job has an error, and the stages that are stale.
    failed_jobs: list[JobView]
    stale: list[str]
    # The datasets that a replay could not bring up to date, and why.
    behind_log: dict[str, Failure]
    # Only for those who may read every dataset.
    health: Health | None


class Activity(Struct, frozen=True):
    """The files that began in one step of time."""

    start: datetime
    files: int
    # Of those that are live.
    loaded: int
    # Also of those that failed or wait.
    rejected: int
