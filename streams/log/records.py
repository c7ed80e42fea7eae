"""How chunks, commands and validation results look as Kafka records."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import msgspec
import structlog

from forebay.schemas.commands import Requested

T = TypeVar("T")
Headers = Sequence[tuple[str, bytes]]

JSON: Headers = [("content-type", b"application/json")]
CLOUD_EVENT: Headers = [("content-type", b"application/cloudevents+json")]

decode_command = msgspec.json.Decoder(Requested).decode


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    key: bytes | None
    # None marks an erased record.
    value: bytes | None
    # Whether a later record of its partition is known to be on its way.
    is_followed: bool = False


class ChunkKey(NamedTuple):
    upload: str
    number: int
    # In a resumable upload, two requests may each write a chunk of one number.
    part: str = ""

    def encode(self) -> bytes:
        return f"{self.upload}/{self.number}/{self.part}".removesuffix("/").encode()

    @classmethod
    def of(cls, record: Record) -> "ChunkKey | None":
        match = re.fullmatch(rb"(\w+)/(\d+)(?:/(\w+))?", record.key or b"")
        if record.value is None or match is None:
            return None
        return cls(match[1].decode(), int(match[2]), (match[3] or b"").decode())


class ResultKey(NamedTuple):
    execution: str
    attempt: int
    batch: int

    def encode(self) -> bytes:
        return f"{self.execution}/{self.attempt}/{self.batch}".encode()

    @classmethod
    def of(cls, record: Record) -> "ResultKey | None":
        match = re.fullmatch(rb"(\w+)/(\d+)/(\d+)", record.key or b"")
        return cls(match[1].decode(), int(match[2]), int(match[3])) if match else None


def decoded(records: Iterable[Record], decode: Callable[[bytes], T]) -> list[T]:
    """Erased records are left out. So is what another program wrote, or it would block the rest."""
    values = []
    for record in records:
        try:
            if record.value is not None:
                values.append(decode(record.value))
        except ValueError:
            place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
            structlog.get_logger().error("record_unreadable", **place)
    return values
