"""Reading the log by offset, outside any consumer group."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition

from forebay.schemas.settings import MIB
from forebay.streams.log.records import Record
from forebay.streams.log.topics import Topics, reaching_kafka

Place = tuple[str, int]  # a topic and a partition

_FETCH_BYTES = 2 * MIB
_BATCH_RECORDS = 1000


class LogReader:
    """Connects when it is first used."""

    def __init__(self, topics: Topics, *, following: bool = False) -> None:
        # One that is `following` mostly waits, and there may be many of them.
        self._options = topics.client_options | {
            "fetch_max_wait_ms": 2000 if following else 100,
            "fetch_max_bytes": MIB if following else _FETCH_BYTES,
            # aiokafka waits this long on first meeting a topic.
            "retry_backoff_ms": 100 if following else 20,
        }
        self._consumer: AIOKafkaConsumer | None = None
        self._fetched: deque[Record] = deque()
        # Where the next of `_fetched`, or else the next fetch, starts.
        self._position: tuple[Place, int] | None = None

    async def __aenter__(self) -> "LogReader":
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._consumer is not None:
            await self._consumer.stop()

    async def end_offsets(self, places: Iterable[Place]) -> dict[Place, int]:
        if not (partitions := [TopicPartition(*place) for place in places]):
            return {}
        async with reaching_kafka():
            ends: dict[Place, int] = await (await self._connected()).end_offsets(partitions)
        return ends

    async def first(self, place: Place, start: int, stop: int) -> Record | None:
        """The first record in a range of offsets, which compaction may have left empty."""
        if start >= stop:
            return None
        partition = TopicPartition(*place)
        async with reaching_kafka():
            consumer = await self._connected()
            # A refold reads one upload after another, with little in between.
            if self._position and self._position[0] == place and self._position[1] < start:
                while self._fetched and self._fetched[0].offset < start:
                    self._fetched.popleft()
                if self._fetched:
                    self._position = place, start
            if self._position != (place, start):
                self._fetched.clear()
                consumer.assign([partition])
                consumer.seek(partition, start)
                self._position = place, start
            while not self._fetched and await consumer.position(partition) < stop:
                fetched = await consumer.getmany(timeout_ms=200)
                self._fetched.extend(
                    Record(*place, each.offset, each.key, each.value)
                    for each in fetched.get(partition, ())
                )
        if not self._fetched or self._fetched[0].offset >= stop:
            return None
        self._position = place, self._fetched[0].offset + 1
        return self._fetched.popleft()

    async def records(self, place: Place, start: int, stop: int) -> AsyncIterator[Record]:
        while record := await self.first(place, start, stop):
            yield record
            start = record.offset + 1

    async def batches(self, place: Place, start: int, stop: int) -> AsyncIterator[list[Record]]:
        """The records, as many at a time as were fetched together."""
        batch = []
        async for record in self.records(place, start, stop):
            batch.append(record)
            if not self._fetched or len(batch) == _BATCH_RECORDS:
                yield batch
                batch = []
        if batch:
            yield batch

    async def follow(
        self, positions: Mapping[Place, int], seconds: float
    ) -> AsyncGenerator[list[Record]]:
        """From these offsets on, for ever. After so many seconds with no record, an empty list."""
        async with reaching_kafka():
            consumer = await self._connected()
            consumer.assign([TopicPartition(*place) for place in positions])
            for place, offset in positions.items():
                consumer.seek(TopicPartition(*place), offset)
        while True:
            async with reaching_kafka():
                fetched = await consumer.getmany(
                    timeout_ms=1000 * seconds, max_records=_BATCH_RECORDS
                )
            yield [
                Record(each.topic, each.partition, each.offset, each.key, each.value)
                for records in fetched.values()
                for each in records
            ]

    async def end_of(self, place: Place) -> int:
        return (await self.end_offsets([place]))[place]

    async def _connected(self) -> AIOKafkaConsumer:
        if self._consumer is None:
            self._consumer = AIOKafkaConsumer(
                **self._options,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                max_partition_fetch_bytes=_FETCH_BYTES,
            )
            await self._consumer.start()
        return self._consumer
