"""Recipes, schedules and runs as clients are told of them."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from forebay.schemas.automation.recipes import AnyRecipe
from forebay.schemas.automation.runs import StepStatus
from forebay.schemas.automation.schedules import Schedule
from forebay.schemas.errors import Failure

JobStatus = Literal["running", "completed", "completedWithError"]


class OperationView(Struct, frozen=True, kw_only=True):
    id: str | None
    type: str
    title: str
    status: StepStatus
    # More than one after a crash.
    tries: int
    started_at: datetime | None
    finished_at: datetime | None
    rows: int | None
    executions: tuple[str, ...]
    job: str | None
    note: str | None
    error: Failure | None
    # The first rows, if it was run by itself. Only its author and administrators get them.
    sample: list[dict[str, str | None]] | None


class JobView(Struct, frozen=True, kw_only=True):
    """A run of a stage or a scenario. It is also the execution of that id."""

    id: str
    status: JobStatus
    stage: str | None
    scenario: str | None
    version: int | None
    process_id: str | None
    # The run that started it.
    parent: str | None
    by: str
    cause: Literal["request", "schedule", "load", "job"]
    schedule: str | None
    rebuild: bool
    # The run whose loads it rolls back.
    undoes: str | None
    parameters: dict[str, str]
    started_at: datetime
    finished_at: datetime | None
    error: Failure | None
    operations: list[OperationView]

    @property
    def name(self) -> str:
        return self.stage or self.scenario or ""


class RecipeView(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It can be sent back as it is."""

    name: str
    version: int
    author: str
    recipe: AnyRecipe
    has_credentials: bool | None = None
    # For a stage: rows that it was built on have been taken back.
    stale: bool | None = None
    # For a scenario: each operation's main parameter.
    titles: list[str] | None = None
    latest_job: JobView | None = None


class ScheduleView(Struct, frozen=True, kw_only=True):
    """It can be sent back as it is."""

    name: str
    stage: str | None
    scenario: str | None
    author: str
    schedule: Schedule
    next_times: list[datetime]
    # The job of its last tick, until that ends.
    running: str | None
