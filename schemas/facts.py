"""An event in its place in the log, and its form there: a CloudEvent in JSON."""

from datetime import datetime

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from forebay.schemas.errors import ForebayError
from forebay.schemas.events import EVENT_TYPES, Event

# Raised when an event changes so that an older release would misread it. Fields may be added.
FORMAT = 1


class Fact(Struct, frozen=True):
    """An event in its place: the `sequence`th of its dataset, counted from 1 with no gaps."""

    dataset: str
    sequence: int
    time: datetime
    event: Event
    # The place on the commands topic of the request that it answers.
    command_offset: int | None = None


class Envelope(Struct, kw_only=True):
    specversion: str = "1.0"
    id: str
    source: str = "/forebay"
    type: str
    subject: str
    time: datetime
    datacontenttype: str = "application/json"
    # The CloudEvents sequence extension orders as text, hence the padding.
    sequence: str
    formatversion: int = FORMAT
    # As text, because a CloudEvents integer has 32 bits.
    commandoffset: str | UnsetType = UNSET
    data: Raw


def encode_fact(fact: Fact) -> bytes:
    return msgspec.json.encode(
        Envelope(
            id=f"{fact.dataset}/{fact.sequence}",
            type=fact.event.type,
            subject=fact.dataset,
            time=fact.time,
            sequence=f"{fact.sequence:012}",
            commandoffset=UNSET if fact.command_offset is None else str(fact.command_offset),
            data=Raw(msgspec.json.encode(fact.event)),
        )
    )


def decode_fact(encoded: bytes) -> Fact:
    envelope = msgspec.json.decode(encoded, type=Envelope)
    if envelope.formatversion > FORMAT:
        raise ForebayError(
            "log_too_new", "A newer Forebay has written to this log. Upgrade this one."
        )
    if envelope.type not in EVENT_TYPES:
        raise msgspec.ValidationError(f"unknown event type {envelope.type!r}")
    event = msgspec.json.decode(envelope.data, type=EVENT_TYPES[envelope.type])
    offset = int(envelope.commandoffset) if envelope.commandoffset else None
    return Fact(envelope.subject, int(envelope.sequence), envelope.time, event, offset)
