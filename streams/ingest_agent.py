"""The agent that owns datasets. Its consumer group decides which worker owns which."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from forebay.projections import ledger
from forebay.schemas.commands import MarkLate
from forebay.schemas.errors import UnavailableError
from forebay.streams.log.reader import LogReader, Place
from forebay.streams.log.records import Record
from forebay.streams.log.topics import check_position
from forebay.streams.owning.chunks import LiveChunks
from forebay.streams.owning.eraser import Eraser
from forebay.streams.owning.partition_owner import PartitionOwner
from forebay.streams.owning.triggers import watch_triggers
from forebay.streams.refolding.replay import partitions_behind
from forebay.streams.running.work import Engine
from forebay.streams.tasks import Tasks

_FRESHNESS_SECONDS = 1
_DRAIN_POLL_SECONDS = 0.05


class IngestAgent:
    def __init__(self, engine: Engine, tasks: Tasks) -> None:
        self._engine = engine
        self._resources = resources = engine.resources
        self._log = log = resources.log.topics
        self.topics: Sequence[str] = (log.commands, log.chunks)
        self._tasks = tasks.part()
        self._live = LiveChunks()
        self._owners: dict[int, PartitionOwner] = {}

    async def assign(self, partitions: set[int]) -> None:
        await self.revoke()
        resources, log = self._resources, self._log
        claims = {
            number: await ledger.claim(resources.database, number, resources.process_id)
            for number in partitions
        }
        owners = {
            number: PartitionOwner(self._engine, number, claim, self._live, self._tasks)
            for number, claim in claims.items()
        }
        async with LogReader(log) as reader:
            ends = await reader.end_offsets(
                (t, number) for t in self.topics for number in partitions
            )
        for number, claim in claims.items():
            check_position(
                (log.commands, number), claim.commands_offset, ends[log.commands, number]
            )
        if await partitions_behind(resources.database, log, partitions):
            raise UnavailableError("The database is behind the log, and must catch up first.")

        running = await ledger.running_executions(resources.database)
        self._owners = owners
        for number, owner in owners.items():
            # Earlier chunks are read by offset when an execution needs them.
            self._live.positions[log.chunks, number] = ends[log.chunks, number]
            mine = [each for each in running if log.partition_of(each.dataset) == number]
            owner.start(mine, ends[log.commands, number])
        ledgers = {number: owner.ledger for number, owner in owners.items()}
        self._tasks.spawn(Eraser(resources, ledgers).run())
        self._tasks.spawn(self._watch_freshness())
        self._tasks.spawn(watch_triggers(self._engine.catalog, log, owners))

    async def _watch_freshness(self) -> None:
        while True:
            for name in await ledger.overdue(self._resources.database, now := datetime.now(UTC)):
                if owner := self._owners.get(self._log.partition_of(name)):
                    await owner.ledger.decide(MarkLate(dataset=name, now=now))
            await asyncio.sleep(_FRESHNESS_SECONDS)

    async def drain(self) -> None:
        """Return once no execution is at work, none can begin, and every event is sent."""
        await self._resources.take_all_places()
        for owner in list(self._owners.values()):
            while await owner.ledger.outgoing():
                await asyncio.sleep(_DRAIN_POLL_SECONDS)

    async def revoke(self) -> None:
        owners, self._owners, self._live = self._owners, {}, LiveChunks()
        await self._tasks.stop()
        for owner in owners.values():
            await owner.ledger.release()

    def positions(self) -> dict[Place, int]:
        commands = {
            (self._log.commands, n): owner.next_command for n, owner in self._owners.items()
        }
        return commands | self._live.positions

    async def receive(self, record: Record) -> None:
        """Never waits, so no dataset can hold up another."""
        if record.topic == self._log.chunks:
            self._live.offer(record)
        elif owner := self._owners.get(record.partition):
            owner.receive(record)
