"""The agent that projects the events and validations topics into the history."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from forebay.projections.database import Database
from forebay.projections.fencing import FencedError
from forebay.projections.projector import Position, Projector
from forebay.schemas.events import ExecutionFailed, OperationEnded, ValidationCompleted
from forebay.schemas.facts import Fact, decode_fact
from forebay.schemas.validations import BatchResult, decode_result
from forebay.streams.log.reader import LogReader, Place
from forebay.streams.log.records import Record, ResultKey, decoded
from forebay.streams.log.topics import Topics, check_position
from forebay.streams.tasks import Tasks

_QUEUED_RECORDS = 16
# Nobody waits for a validation result, so it waits this long for the events that follow it.
_LINGER_SECONDS = 0.05


class HistoryAgent:
    def __init__(self, database: Database, topics: Topics, tasks: Tasks) -> None:
        self.topics: Sequence[str] = (topics.events, topics.validations)
        self._database = database
        self._log = topics
        self._tasks = tasks.part()
        self._partitions: dict[int, _Partition] = {}

    async def assign(self, partitions: set[int]) -> None:
        await self.revoke()
        for number in partitions:
            projector = await Projector.resume(self._database, number)
            self._partitions[number] = _Partition(number, projector, self._log)
        async with LogReader(self._log) as reader:
            ends = await reader.end_offsets(positions := self.positions())
        for place, position in positions.items():
            check_position(place, position, ends[place])
        for partition in self._partitions.values():
            self._tasks.spawn(partition.project())

    async def revoke(self) -> None:
        partitions, self._partitions = self._partitions, {}
        await self._tasks.stop()
        for partition in partitions.values():
            partition.take_queued()  # frees a `receive` that waits for room

    def positions(self) -> dict[Place, int]:
        return {
            (topic, number): offset
            for number, partition in self._partitions.items()
            for topic, offset in zip(self.topics, partition.projector.position, strict=True)
        }

    async def receive(self, record: Record) -> None:
        if partition := self._partitions.get(record.partition):
            await partition.queue.put(record)


async def project_all(database: Database, topics: Topics, number: int) -> None:
    """All that the partition holds by now, whether or not an agent is at work on it too."""
    async with LogReader(topics) as reader:
        ends = await reader.end_offsets((t, number) for t in (topics.validations, topics.events))
        while True:
            partition = _Partition(number, await Projector.resume(database, number), topics)
            events, results = partition.projector.position
            with suppress(FencedError):
                for topic, start in ((topics.validations, results), (topics.events, events)):
                    async for records in reader.batches(
                        (topic, number), start, ends[topic, number]
                    ):
                        await partition.add(records)
                return


class _Partition:
    def __init__(self, number: int, projector: Projector, topics: Topics) -> None:
        self._number = number
        self._topics = topics
        self.projector = projector
        self.queue: asyncio.Queue[Record] = asyncio.Queue(_QUEUED_RECORDS)

    def take_queued(self) -> list[Record]:
        return [self.queue.get_nowait() for _ in range(self.queue.qsize())]

    async def project(self) -> None:
        """Records that arrive together go into one transaction."""
        while True:
            records = [await self.queue.get()]
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while len(records) < _QUEUED_RECORDS and not self._is_awaited(records[-1]):
                        records.append(await self.queue.get())
            await self.add(records + self.take_queued())

    def _is_awaited(self, record: Record) -> bool:
        return record.topic == self._topics.events and not record.is_followed

    async def add(self, records: list[Record]) -> None:
        position, topics = self.projector.position, self._topics
        told = [r for r in records if r.topic == topics.events and r.offset >= position.events]
        facts: list[Fact] = decoded(told, decode_fact)
        found = [r for r in records if r.topic == topics.validations]
        # Topics have no order among them, so an outcome can overtake the results that it rests on.
        needed = max(map(_validations_needed, facts), default=0)
        if needed > max(position.validations, found[-1].offset + 1 if found else 0):
            await self._catch_up(needed)
        await self._project(found, facts, told[-1].offset + 1 if told else position.events)

    async def _project(self, found: list[Record], facts: list[Fact], events_end: int) -> None:
        position = self.projector.position
        fresh = [record for record in found if record.offset >= position.validations]
        after = Position(events_end, fresh[-1].offset + 1 if fresh else position.validations)
        if after != position:
            results: list[BatchResult] = decoded(fresh, decode_result)
            keys = (ResultKey.of(record) for record in fresh if record.value is None)
            await self.projector.project(results, facts, after, {k.execution for k in keys if k})

    async def _catch_up(self, stop: int) -> None:
        events_end, start = self.projector.position
        async with LogReader(self._topics) as reader:
            async for record in reader.records(
                (self._topics.validations, self._number), start, stop
            ):
                await self._project([record], [], events_end)


def _validations_needed(fact: Fact) -> int:
    event = fact.event
    if isinstance(event, ValidationCompleted | ExecutionFailed) and event.findings:
        return event.findings.offset + 1
    return event.results_until if isinstance(event, OperationEnded) else 0
