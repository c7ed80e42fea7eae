"""A run: the job of a stage or a scenario. It is planned once, and then goes step by step."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from forebay.schemas.automation.operations import AnyOperation, MakeInputs, Place
from forebay.schemas.automation.recipes import Model
from forebay.schemas.errors import Failure

StepStatus = Literal["pending", "running", "completed", "failed", "skipped"]

# How deep jobs may start jobs.
MAX_DEPTH = 8
# Of the records for a run's input tables, as JSON.
MAX_RECORDS_BYTES = 16 << 20
# Who terminates what a stopped job had begun. No sender can have this name.
ITS_JOB = "its job"


class _Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Order(_Part, frozen=True, kw_only=True):
    """What a run is asked to do."""

    rebuild: bool = False
    downstream: bool = False
    parameters: dict[str, str] = {}
    # The input tables that its upload has records for.
    passed: tuple[str, ...] = ()
    # Only this operation of the scenario.
    operation: str | None = None
    # Instead, roll back what this job has loaded.
    undo: str | None = None
    # What set it off, unless a person did: a schedule, or each input's latest load.
    schedule: str | None = None
    heeding: dict[str, str] | None = None


class Outcome(_Part, frozen=True, kw_only=True):
    rows: int | None = None
    # The first of the loads and rollbacks that it made, or the run that it started.
    executions: tuple[str, ...] = ()
    job: str | None = None
    # It quotes no data.
    note: str | None = None
    error: Failure | None = None


class Receipt(_Part, frozen=True, kw_only=True):
    """Logged just before an effect outside the datasets, to tell later whether it happened."""

    rows: int | None = None
    # For a database: the transaction, and when its server had started.
    transaction: int | None = None
    server_started_at: datetime | None = None


class Step(_Part, frozen=True, kw_only=True):
    # With its parameters filled in, but for those in SQL.
    operation: AnyOperation | MakeInputs
    # Whose rights it has.
    author: str
    # The earlier steps whose failure stops it.
    after: tuple[int, ...] = ()
    model: Model | None = None
    specification: str | None = None

    status: StepStatus = "pending"
    tries: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None
    receipt: Receipt | None = None
    outcome: Outcome = Outcome()

    @property
    def stops_others(self) -> bool:
        is_fatal = self.status == "failed" and not self.operation.continue_on_error
        return is_fatal or self.status == "skipped"


class PlannedInput(_Part, frozen=True, kw_only=True):
    name: str
    model: Model
    # Where it really is.
    place: Place
    # A temporary one's usual name.
    alias: str | None = None


class Plan(_Part, frozen=True, kw_only=True):
    steps: tuple[Step, ...]
    # Of the scenario.
    version: int | None = None
    parameters: dict[str, str] = {}
    inputs: tuple[PlannedInput, ...] = ()


class Stopping(_Part, frozen=True, kw_only=True):
    """A run must still stop what it began, and drop its temporary tables."""

    # The request to terminate it, and its sender. Without them, it has met too many crashes.
    request: str | None = None
    by: str | None = None


class Mark(Struct, frozen=True):
    """How a dataset stood."""

    loads: int
    revision: int
    latest: str | None


class Basis(_Part, frozen=True, kw_only=True):
    """What a stage's result was built on."""

    # Of the stage's recipe.
    version: int
    inputs: dict[str, Mark]
    # The stage's own dataset: its revision, and the result that this one adds to.
    revision: int
    adds_to: str | None = None
    # It replaces a stale result, which makes stale what was built on that.
    corrects: bool = False
    # Once it has loaded.
    execution: str | None = None


class LatestLoad(Struct, frozen=True):
    id: str
    process_id: str | None
    # The outermost run that it is part of.
    job: str | None
