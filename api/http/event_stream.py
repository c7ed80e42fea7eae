"""The events as server-sent events. Each listener reads Kafka by itself, so it holds up nobody."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from fnmatch import fnmatchcase

import msgspec
from litestar import get
from litestar.response import Stream

from forebay.api.contract import EventsQuery
from forebay.api.http.access import authenticate
from forebay.api.http.decoding import convert, query
from forebay.api.http.downloads import started
from forebay.api.http.openapi import described
from forebay.api.http.services import HttpRequest, services_of
from forebay.schemas.access import lacks
from forebay.schemas.errors import UnauthorizedError, UnavailableError, UsageError
from forebay.schemas.facts import Envelope
from forebay.streams.log.reader import LogReader, Place
from forebay.streams.log.records import Record, decoded

MEDIA_TYPE = "text/event-stream"
# How often it looks whether the token still holds and the server still runs.
_LOOK_SECONDS = 1
_LOOKS_PER_HEARTBEAT = 10

_decode = msgspec.json.Decoder(Envelope).decode


@get(
    "/v1/events",
    **described(
        EventsQuery, needs="token", headers=["Last-Event-ID"], files=[MEDIA_TYPE], errors=(429,)
    ),
)
async def stream_events(request: HttpRequest) -> Stream:
    """The events of the datasets that the token may read, from now or from `Last-Event-ID`."""
    asked = query(request, EventsQuery)
    if last := request.headers.get("last-event-id"):
        asked = msgspec.structs.replace(asked, after=convert({"after": last}, EventsQuery).after)
    if not request.user.patterns(["read"]):
        raise lacks(["read"], "a dataset")
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return Stream(await started(_stream(request, asked)), media_type=MEDIA_TYPE, headers=headers)


async def _stream(request: HttpRequest, asked: EventsQuery) -> AsyncGenerator[bytes]:
    services = services_of(request)
    topics = services.log.topics
    with services.listeners.taken_by(request.user.name):
        async with LogReader(topics, following=True) as reader:
            ends = await reader.end_offsets(topics.places(topics.events))
            listener = _Listener(request, asked, ends)
            # An id before any event, so that even a listener that has had none resumes with no gap.
            yield listener.mark()
            looks = 0
            with suppress(UnauthorizedError, UnavailableError):
                async with aclosing(reader.follow(listener.positions, _LOOK_SECONDS)) as batches:
                    while not services.is_draining and (asked.follow or listener.is_below(ends)):
                        records = await anext(batches)
                        authenticate(request)
                        looks += 1
                        if messages := b"".join(map(listener.message, records)):
                            yield messages
                        elif looks % _LOOKS_PER_HEARTBEAT == 0:
                            yield listener.mark()
                    if not (asked.follow or listener.is_below(ends)):
                        yield b"event: end\n" + listener.mark()


class _Listener:
    def __init__(self, request: HttpRequest, asked: EventsQuery, ends: dict[Place, int]) -> None:
        self._caller = request.user
        self._asked = asked
        self._sequences: dict[str, str] = {}
        places = sorted(ends)
        offsets = [0 if asked.after == "start" else ends[place] for place in places]
        if asked.after and asked.after != "start":
            offsets = list(map(int, asked.after.split(".")))
        # The next record of each partition. Together they are an event's id in the stream.
        self.positions = dict(zip(places, offsets, strict=False))
        if len(offsets) != len(places) or any(self.positions[p] > ends[p] for p in places):
            raise UsageError("invalid_parameter", "That id is not from this server's stream.")

    def is_below(self, ends: dict[Place, int]) -> bool:
        return any(self.positions[place] < end for place, end in ends.items())

    def mark(self) -> bytes:
        return f"{self._id}\n\n".encode()

    def message(self, record: Record) -> bytes:
        self.positions[record.topic, record.partition] = record.offset + 1
        for event in decoded([record], _decode):
            name = event.subject
            is_wanted = fnmatchcase(name, self._asked.dataset) and fnmatchcase(
                event.type, self._asked.type
            )
            if (
                is_wanted
                and self._caller.has(["read"], name)
                and event.sequence > self._sequences.get(name, "")
            ):
                self._sequences[name] = event.sequence
                data = msgspec.json.format(record.value or b"", indent=-1)
                return f"{self._id}\ndata: ".encode() + data + b"\n\n"
        return b""

    @property
    def _id(self) -> str:
        return f"id: {'.'.join(map(str, self.positions.values()))}"
