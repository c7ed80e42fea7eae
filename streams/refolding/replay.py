"""Brings the database up to the log: the ledger, then the history, then the tables.

It sends no event, and a crash at any point leaves something that the next replay goes on from.
"""

import asyncio
from collections.abc import Collection
from concurrent.futures import Executor
from dataclasses import dataclass, field

import structlog

from forebay.projections import arrears
from forebay.projections.database import Database
from forebay.projections.ledger import Ledger, claim
from forebay.projections.states import States
from forebay.projections.timeline import Timeline
from forebay.schemas.errors import Failure, UnavailableError
from forebay.schemas.execution import Execution
from forebay.schemas.facts import decode_fact
from forebay.streams.faults import failure_of
from forebay.streams.history_agent import project_all
from forebay.streams.log.reader import LogReader
from forebay.streams.log.records import decoded
from forebay.streams.log.topics import Topics, check_position
from forebay.streams.refolding import settling
from forebay.streams.refolding.stored_loads import Means

TABLES_AT_ONCE = 3


@dataclass
class Progress:
    """It is filled in as the replay goes, and is its report in the end."""

    events: int = 0
    events_in_all: int = 0
    # Of the loads in effect, in the datasets that were behind.
    rows: int = 0
    rows_in_all: int = 0
    loads: int = 0
    datasets: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failed: dict[str, Failure] = field(default_factory=dict)


async def partitions_behind(
    database: Database, topics: Topics, among: Collection[int], *, failed_too: bool = False
) -> set[int]:
    """Those on which nothing may be decided: the log has events that the database lacks."""
    unsettled = await arrears.datasets(database, failed_too=failed_too)
    behind = set(among).intersection(map(topics.partition_of, unsettled))
    offsets = await arrears.events_offsets(database)
    async with LogReader(topics) as reader:
        ends = await reader.end_offsets((topics.events, number) for number in among)
        for place, end in ends.items():
            check_position(place, offsets[place[1]], end)
            async for records in reader.batches(place, offsets[place[1]], end):
                if await arrears.lacks_any(database, decoded(records, decode_fact)):
                    behind.add(place[1])
                    break
    return behind


class Replay:
    def __init__(
        self, database: Database, topics: Topics, threads: Executor, process_id: str
    ) -> None:
        self._database = database
        self._topics = topics
        self._process_id = process_id
        self._means = Means(database.settings, topics, threads, self._count)
        self._ledgers: dict[int, Ledger] = {}
        self.progress = Progress()

    async def run(self, *, failed_too: bool = False) -> None:
        """`failed_too` tries again the tables that an earlier replay could not make."""
        database, topics = self._database, self._topics
        every = range(database.settings.partitions)
        if not await partitions_behind(database, topics, every, failed_too=failed_too):
            return
        structlog.get_logger().info("replay_started")
        async with arrears.replaying_alone(database):
            for number in await partitions_behind(database, topics, every, failed_too=failed_too):
                claimed = await claim(database, number, self._process_id)
                self._ledgers[number] = Ledger(database, number, claimed, lambda: 0)
            await self._fold_events()
            await self._settle(await arrears.datasets(database, failed_too=failed_too))
            for ledger in self._ledgers.values():
                await ledger.release()
        structlog.get_logger().info(
            "replay_ended", events=self.progress.events, loads=self.progress.loads
        )

    async def _fold_events(self) -> None:
        topics, states = self._topics, States("ledger", self._database.settings.data_schema)
        offsets = await arrears.events_offsets(self._database)
        async with LogReader(topics) as reader:
            ends = await reader.end_offsets((topics.events, n) for n in self._ledgers)
            self.progress.events_in_all = sum(end - offsets[n] for (_, n), end in ends.items())
            for place, end in ends.items():
                async for records in reader.batches(place, offsets[place[1]], end):
                    facts, after = decoded(records, decode_fact), records[-1].offset + 1
                    await arrears.absorb(self._ledgers[place[1]], states, facts, after)
                    self.progress.events += len(records)
                await project_all(self._database, topics, place[1])

    async def _settle(self, names: list[str]) -> None:
        progress = self.progress
        progress.datasets = names
        async with self._database.connection() as connection:
            for name in names:
                held = set((await arrears.held(connection, name))[1])
                loads = await Timeline(connection, name).in_effect()
                progress.rows_in_all += sum(e.rows.good for e in loads if e.id not in held)
        for step in settling.STEPS:
            waiting = [name for name in names if name not in progress.failed]
            # A foreign key of the user's own may need another table first.
            while waiting:
                failures = await self._take_for_all(step, waiting)
                if len(failures) == len(waiting):
                    progress.failed |= failures
                    break
                waiting = list(failures)
        for name, failure in progress.failed.items():
            structlog.get_logger().error("replay_failed", dataset=name, code=failure.code)
            async with self._database.connection() as connection:
                await arrears.fail(connection, name, failure)

    async def _take_for_all(self, step: settling.Step, names: list[str]) -> dict[str, Failure]:
        # Two steps lock other tables than their own, so only the long one runs side by side.
        places = asyncio.Semaphore(TABLES_AT_ONCE if step is settling.fill else 1)

        async def take(name: str) -> Failure | None:
            async with places:
                return await self._take(step, name)

        tasks = [asyncio.create_task(take(name)) for name in names]
        try:
            failures = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return {name: each for name, each in zip(names, failures, strict=True) if each}

    async def _take(self, step: settling.Step, name: str) -> Failure | None:
        ledger = self._ledgers[self._topics.partition_of(name)]
        dataset = await ledger.dataset(name)
        try:
            async with ledger.transaction() as connection:
                warnings = await step(connection, self._means, dataset)
                await ledger.check_epoch(connection)
        except UnavailableError:
            raise
        except Exception as error:  # or one dataset would keep all the others from running
            return failure_of(error, dataset=name)
        for warning in warnings:
            structlog.get_logger().warning("replay_left_out", dataset=name, reason=warning)
        self.progress.warnings += warnings
        return None

    def _count(self, load: Execution) -> None:
        self.progress.loads += 1
        self.progress.rows += load.rows.good
