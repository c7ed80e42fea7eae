"""The agent that projects the events and validations topics into the history."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from forebay.projections.database import Database
from forebay.projections.fencing import FencedError
from forebay.projections.projector import Position, Projector
from forebay.schemas.events import (
    ExecutionFailed,
    Fact,
    OperationEnded,
    ValidationCompleted,
    decode_fact,
)
from forebay.schemas.validations import BatchResult, decode_result
from forebay.streams.log.reader import LogReader, Place
from forebay.streams.log.records import Record, ResultKey, decoded
from forebay.streams.log.topics import Topics, check_position
from forebay.streams.tasks import Tasks

_QUEUED_RECORDS = 16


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
        """Whatever has queued up goes into one transaction."""
        while True:
            records = [await self.queue.get()]
            await asyncio.sleep(0)
            await self.add(records + self.take_queued())

    async def add(self, records: list[Record]) -> None:
        await self._add_results([r for r in records if r.topic == self._topics.validations])
        await self._add_facts([r for r in records if r.topic == self._topics.events])

    async def _add_results(self, records: list[Record]) -> None:
        position = self.projector.position
        if fresh := [record for record in records if record.offset >= position.validations]:
            results: list[BatchResult] = decoded(fresh, decode_result)
            keys = (ResultKey.of(record) for record in fresh if record.value is None)
            erased = {key.execution for key in keys if key}
            after = Position(position.events, fresh[-1].offset + 1)
            await self.projector.project(results, [], after, erased)

    async def _add_facts(self, records: list[Record]) -> None:
        if not (fresh := [r for r in records if r.offset >= self.projector.position.events]):
            return
        facts: list[Fact] = decoded(fresh, decode_fact)
        # Topics have no order among them, so an outcome can overtake the results that it rests on.
        needed = max(map(_validations_needed, facts), default=0)
        if self.projector.position.validations < needed:
            await self._catch_up(needed)
        validations = self.projector.position.validations
        await self.projector.project([], facts, Position(fresh[-1].offset + 1, validations))

    async def _catch_up(self, stop: int) -> None:
        place, start = (self._topics.validations, self._number), self.projector.position.validations
        async with LogReader(self._topics) as reader:
            async for record in reader.records(place, start, stop):
                await self._add_results([record])


def _validations_needed(fact: Fact) -> int:
    event = fact.event
    if isinstance(event, ValidationCompleted | ExecutionFailed) and event.findings:
        return event.findings.offset + 1
    return event.results_until if isinstance(event, OperationEnded) else 0
