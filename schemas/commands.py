"""Commands: what is asked of a dataset. `decide` answers each with events."""

from datetime import datetime

from msgspec import Struct

from forebay.schemas.automation.recipes import AnyRecipe
from forebay.schemas.automation.runs import LatestLoad, Outcome, Plan, Receipt
from forebay.schemas.automation.schedules import Schedule
from forebay.schemas.dataset import Adoption, Standing
from forebay.schemas.definition import Definition, Thresholds
from forebay.schemas.errors import Failure
from forebay.schemas.execution import (
    Content,
    Job,
    Reading,
    Request,
    Resumable,
    Rows,
    Scope,
    SecretPlace,
    Step,
    Upload,
)


class Command(Struct, frozen=True, kw_only=True, tag_field="type"):
    dataset: str


class ExecutionCommand(Command, frozen=True, kw_only=True):
    execution: str


# Requests from outside, which travel on the commands topic.


class Define(Command, frozen=True, kw_only=True, tag="define"):
    id: str
    definition: Definition
    derived: bool = False
    if_version: int | None = None


class SaveRecipe(Command, frozen=True, kw_only=True, tag="save_recipe"):
    id: str
    by: str
    # None deletes it.
    recipe: AnyRecipe | None
    secret: SecretPlace | None = None
    if_version: int | None = None


class SaveSchedule(Command, frozen=True, kw_only=True, tag="save_schedule"):
    id: str
    by: str
    at: datetime
    name: str
    # None deletes it.
    schedule: Schedule | None


class SetArchivePassword(Command, frozen=True, kw_only=True, tag="set_archive_password"):
    id: str
    secret: SecretPlace | None


class Execute(ExecutionCommand, frozen=True, kw_only=True, tag="execute"):
    request: Request
    upload: Upload


class CompleteUpload(ExecutionCommand, frozen=True, kw_only=True, tag="complete_upload"):
    content: Content


class AbandonUpload(ExecutionCommand, frozen=True, kw_only=True, tag="abandon_upload"):
    error: Failure


class AcceptPart(ExecutionCommand, frozen=True, kw_only=True, tag="accept_part"):
    """More of a resumable upload is in the log."""

    # None if nobody waits for the answer.
    id: str | None
    # The request whose chunks these are, and the upload before and with them.
    part: str
    before: Resumable
    after: Resumable
    # Of the whole upload, if it is whole and the server has seen all of it.
    sha256: str | None = None


class ResumeUpload(ExecutionCommand, frozen=True, kw_only=True, tag="resume_upload"):
    id: str


class Approve(ExecutionCommand, frozen=True, kw_only=True, tag="approve"):
    id: str
    by: str
    # Even though newer files have loaded since.
    force: bool = False


class Terminate(ExecutionCommand, frozen=True, kw_only=True, tag="terminate"):
    id: str
    by: str


class StartJob(ExecutionCommand, frozen=True, kw_only=True, tag="start_job"):
    job: Job
    request: Request


# These name themselves, so that their sender can wait for the answer.
Answered = (
    Define
    | SaveRecipe
    | SaveSchedule
    | SetArchivePassword
    | Approve
    | Terminate
    | AcceptPart
    | ResumeUpload
)
Requested = Answered | Execute | CompleteUpload | AbandonUpload | StartJob


# Reports from the dataset's owner on its own work.


class Refuse(Command, frozen=True, kw_only=True):
    """PostgreSQL would not carry out the command `id`."""

    id: str
    error: Failure


class MarkLate(Command, frozen=True, kw_only=True):
    now: datetime


class Tick(ExecutionCommand, frozen=True, kw_only=True):
    """A schedule may be due. `execution` is the id for its job."""

    name: str
    now: datetime


class Heed(ExecutionCommand, frozen=True, kw_only=True):
    """A stage's inputs may have loaded."""

    latest: dict[str, LatestLoad]


class Revise(ExecutionCommand, frozen=True, kw_only=True):
    """The file settled something that the definition left open, or is the first of all."""

    definition: Definition


class BeginAttempt(ExecutionCommand, frozen=True, kw_only=True):
    loading: bool
    after_crash: bool = False
    # No record of the execution lies before this offset of the validations topic.
    results_from: int = 0
    # The latest attempt that the topic has results of. A restored database may not know of it.
    last_logged: int = 0


class Findings(Struct, frozen=True, kw_only=True):
    """What an attempt found, and the validation records that this rests on."""

    attempt: int
    rows: Rows
    batches: int
    # Where the last of them lies in the dataset's partition of the validations topic.
    offset: int
    ended_at: datetime | None = None
    # None unless the attempt reached the end of the file.
    reading: Reading | None = None


class Conclude(ExecutionCommand, frozen=True, kw_only=True):
    """The file is read and written. The answer says whether that may commit."""

    findings: Findings
    load_number: int
    rows: Rows
    thresholds: Thresholds
    # A live load of which this looks like a corrected copy.
    resembles: str | None = None
    # The live execution that gives way to it.
    replaces: str | None = None
    taken_over: int = 0
    # False when the rows have been rolled back, and only the verdict is to be recorded.
    written: bool = True


class MarkDuplicate(ExecutionCommand, frozen=True, kw_only=True):
    original: str


class MarkRolledBack(ExecutionCommand, frozen=True, kw_only=True):
    by: str
    # Why: a job, or a load that takes its place.
    job: str | None = None
    replaced_by: str | None = None


class MarkRefolded(ExecutionCommand, frozen=True, kw_only=True):
    """The execution has changed the order of the loads, and the table with it."""

    standing: Standing
    rows: Rows


class MarkDeleted(ExecutionCommand, frozen=True, kw_only=True):
    by: str
    scope: Scope


class BeginErasure(ExecutionCommand, frozen=True, kw_only=True):
    pass


class FinishErasure(ExecutionCommand, frozen=True, kw_only=True):
    pass


class ResumeJob(ExecutionCommand, frozen=True, kw_only=True):
    """Its worker died."""


class AdoptPlan(ExecutionCommand, frozen=True, kw_only=True):
    plan: Plan
    results_from: int


class BeginOperation(ExecutionCommand, frozen=True, kw_only=True):
    step: int


class CommitOperation(ExecutionCommand, frozen=True, kw_only=True):
    step: int
    receipt: Receipt


class EndOperation(ExecutionCommand, frozen=True, kw_only=True):
    step: int
    outcome: Outcome
    results_until: int = 0


class EndRun(ExecutionCommand, frozen=True, kw_only=True):
    # Why it could not be planned, or could not tidy up.
    error: Failure | None = None


class CompleteJob(ExecutionCommand, frozen=True, kw_only=True):
    rows: Rows = Rows()
    undone: tuple[str, ...] = ()
    # For a deleted dataset: the table that a new one of its name would get.
    next_table: str | None = None


class CompleteAdoption(ExecutionCommand, frozen=True, kw_only=True):
    # None when the rows of an earlier adoption are put back.
    table: tuple[Definition, Adoption] | None
    upload: Upload
    load_number: int
    rows: Rows


class FailJob(ExecutionCommand, frozen=True, kw_only=True):
    error: Failure
    rows: Rows = Rows()


class Fail(ExecutionCommand, frozen=True, kw_only=True):
    step: Step
    error: Failure
    findings: Findings | None = None
