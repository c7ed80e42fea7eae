"""What travels over HTTP for recipes, schedules and runs."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta

from forebay.api.contract import Asked, ProcessId
from forebay.schemas.automation.operations import OperationId, Records
from forebay.schemas.automation.parameters import Values
from forebay.schemas.automation.recipes import (
    Family,
    Model,
    NamedSource,
    Scenario,
    Specification,
    Stage,
)
from forebay.schemas.automation.schedules import Timing
from forebay.schemas.automation.sources import Credentials
from forebay.schemas.automation.views import JobStatus

_Name = Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=63)]


class SourceRequest(NamedSource, frozen=True, kw_only=True, tag="source"):
    # All that the connection needs beside its URL. Left out, those that are stored stay.
    credentials: Credentials | None = None


BODIES: dict[Family, Any] = {
    "source": SourceRequest,
    "model": Model,
    "specification": Specification,
    "stage": Stage,
    "scenario": Scenario,
}


class SaveQuery(Asked, frozen=True):
    dry_run: Annotated[bool, Meta(description="Only say what it would be.")] = False


class VersionQuery(Asked, frozen=True):
    version: Annotated[int, Meta(ge=1, lt=2**31, description="An earlier version.")] | None = None


class InsertQuery(Asked, frozen=True):
    before: Annotated[OperationId, Meta(description="Put it before this operation.")] | None = None
    after: Annotated[OperationId, Meta(description="Put it after this operation.")] | None = None

    def __post_init__(self) -> None:
        if self.before and self.after:
            raise ValueError("give `before` or `after`, not both")


class ProcessQuery(Asked, frozen=True):
    process_id: ProcessId | None = None


class ChainQuery(Asked, frozen=True):
    downstream: Annotated[bool, Meta(description="Then run all that depends on it.")] = False


class RunRequest(Asked, frozen=True):
    parameters: Values = {}
    data: Annotated[tuple[Records, ...], Meta(max_length=50)] = ()

    def __post_init__(self) -> None:
        if len({each.name for each in self.data}) < len(self.data):
            raise ValueError("`data` names an input table twice")


class JobFilter(Asked, frozen=True):
    stage: Annotated[_Name, Meta(description="Only this stage's.")] | None = None
    scenario: Annotated[_Name, Meta(description="Only this scenario's.")] | None = None
    status: Annotated[JobStatus, Meta(description="Only those with this status.")] | None = None
    process_id: ProcessId | None = None

    def __post_init__(self) -> None:
        if self.stage and self.scenario:
            raise ValueError("give `stage` or `scenario`, not both")


class PreviewRequest(Timing, frozen=True, kw_only=True):
    count: Annotated[int, Meta(ge=1, le=100)] = 5
    # By default, now.
    start: Annotated[datetime, Meta(tz=True)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start and not 1970 <= self.start.year < 2200:
            raise ValueError("`start` must lie between 1970 and 2199")
