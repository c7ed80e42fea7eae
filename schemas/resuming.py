"""The rules of an upload that arrives in several requests. Only one line of them can count."""

from msgspec.structs import replace

from forebay.schemas import events
from forebay.schemas.commands import AcceptPart, ResumeUpload
from forebay.schemas.errors import Failure
from forebay.schemas.events import Event
from forebay.schemas.execution import Content, Execution, Resumable

OVERTAKEN = Failure(
    "offset_mismatch", "The upload is at another offset, or was resumed. Ask for it with HEAD."
)
EXPIRED = Failure("upload_expired", "The upload was not resumed in time. Send it again.")


def open_upload(execution: Execution | None) -> Resumable | None:
    """If it still takes bytes."""
    if execution is None or execution.status != "running" or execution.content:
        return None
    return execution.upload.resumable if execution.upload else None


def decide(execution: Execution | None, command: AcceptPart | ResumeUpload) -> list[Event]:
    now, named = open_upload(execution), command.execution
    if isinstance(command, ResumeUpload):
        if now is None:
            return [events.CommandDeclined(command=command.id)]
        resumed = replace(now, generation=now.generation + 1)
        return [events.UploadProgressed(execution=named, command=command.id, resumable=resumed)]
    if now != command.before:
        return [events.CommandDeclined(command=command.id, error=OVERTAKEN)] if command.id else []
    after = command.after
    first = command.before.chunks
    part = command.part if after.chunks > first else None
    progressed = events.UploadProgressed(
        execution=named,
        command=command.id,
        resumable=after,
        part=part,
        first_chunk=first if part else None,
    )
    if after.received != after.length or command.sha256 is None:
        return [progressed]
    content = Content(after.received, after.chunks, command.sha256)
    return [progressed, events.UploadCompleted(execution=named, content=content)]
