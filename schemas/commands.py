"""Commands: what is asked of a dataset. `decide` answers each with events."""

from msgspec import Struct

from forebay.schemas.dataset import SecretPlace
from forebay.schemas.definition import Definition, Thresholds
from forebay.schemas.errors import Failure
from forebay.schemas.execution import Content, Reading, Request, Rows, Step, Upload


class Command(Struct, frozen=True, kw_only=True, tag_field="type"):
    dataset: str


class ExecutionCommand(Command, frozen=True, kw_only=True):
    execution: str


# Requests from outside, which travel on the commands topic.


class Define(Command, frozen=True, kw_only=True, tag="define"):
    id: str
    definition: Definition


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


class Approve(ExecutionCommand, frozen=True, kw_only=True, tag="approve"):
    id: str
    by: str
    # Even though newer files have loaded since.
    force: bool = False


class Terminate(ExecutionCommand, frozen=True, kw_only=True, tag="terminate"):
    id: str
    by: str


# These name themselves, so that their sender can wait for the answer.
Answered = Define | SetArchivePassword | Approve | Terminate
Requested = Answered | Execute | CompleteUpload | AbandonUpload


# Reports from the dataset's owner on its own work.


class Refuse(Command, frozen=True, kw_only=True):
    """PostgreSQL would not carry out the command `id`."""

    id: str
    error: Failure


class Revise(ExecutionCommand, frozen=True, kw_only=True):
    """The file settled something that the definition left open, or is the first of all."""

    definition: Definition


class BeginAttempt(ExecutionCommand, frozen=True, kw_only=True):
    loading: bool
    after_crash: bool = False


class Findings(Struct, frozen=True, kw_only=True):
    """What an attempt found, and the validation records that this rests on."""

    attempt: int
    rows: Rows
    batches: int
    # Where the last of them lies in the dataset's partition of the validations topic.
    offset: int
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
    # False when the rows have been rolled back, and only the verdict is to be recorded.
    written: bool = True


class MarkDuplicate(ExecutionCommand, frozen=True, kw_only=True):
    original: str


class MarkReplaced(ExecutionCommand, frozen=True, kw_only=True):
    by: str


class Fail(ExecutionCommand, frozen=True, kw_only=True):
    step: Step
    error: Failure
    findings: Findings | None = None
