"""What the history can be filtered by."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from forebay.schemas.execution import Kind, Status

_Text = Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=255)]


class HistoryFilter(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    status: Annotated[Status, Meta(description="Only those with this status.")] | None = None
    kind: Annotated[Kind, Meta(description="Only loads, or one kind of job.")] | None = None
    since: Annotated[_Text, Meta(description="Started at or after this date or time.")] | None = (
        None
    )
    until: Annotated[_Text, Meta(description="Started before this date or time.")] | None = None
    filename: Annotated[_Text, Meta(description="The file's name, with * and ?.")] | None = None
    sender: Annotated[_Text, Meta(description="Only this sender's.")] | None = None
    process_id: Annotated[_Text, Meta(description="Only those with this process id.")] | None = None
    source: Annotated[_Text, Meta(description="Only files pulled from this source.")] | None = None
    hidden: Annotated[bool, Meta(description="Those that were deleted from the history.")] = False

    def __post_init__(self) -> None:
        for moment in filter(None, (self.since, self.until)):
            as_instant(moment)


def as_instant(text: str) -> datetime:
    """ISO 8601, in UTC unless it has an offset."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not like 2027-01-31 or 2027-01-31T08:30:00Z") from None
