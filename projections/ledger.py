"""The ledger of one partition: the state that its owner decides by, and the outbox.

A decision, its effect on a table and its events commit together. Only the owner with the
partition's current epoch can commit one.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import asyncpg
import msgspec

from forebay.projections.database import Connection, Database
from forebay.projections.sql import statements
from forebay.projections.states import State, States
from forebay.schemas.commands import Command, ExecutionCommand
from forebay.schemas.dataset import Dataset
from forebay.schemas.decide import decide
from forebay.schemas.errors import UnavailableError
from forebay.schemas.events import Fact, encode_fact
from forebay.schemas.evolve import evolve
from forebay.schemas.execution import Execution

_SQL = statements("ledger")


class FencedError(UnavailableError):
    def __init__(self, partition: int) -> None:
        super().__init__(f"Another worker has taken over partition {partition}.")


class Claim(NamedTuple):
    epoch: int
    # The process that had the partition and never let go of it.
    former_owner: str | None
    commands_offset: int
    events_offset: int


class Outgoing(NamedTuple):
    id: int
    dataset: str
    event: bytes


async def claim(database: Database, partition: int, owner: str) -> Claim:
    """Take the partition over. No timeout would free the locks of a frozen owner, so end them."""
    while True:
        await database.fetch(_SQL["end_sessions"], partition)
        try:
            async with database.transaction() as connection:
                await connection.execute("SET LOCAL lock_timeout = '200ms'")
                [row] = await connection.fetch(_SQL["claim"], partition, owner)
        except asyncpg.LockNotAvailableError:
            continue
        await database.fetch(_SQL["end_sessions"], partition)  # any that began in between
        return Claim(*row)


async def running_executions(database: Database) -> list[Execution]:
    rows = await database.fetch(_SQL["running"])
    return [msgspec.json.decode(state, type=Execution) for (state,) in rows]


class Ledger:
    def __init__(
        self, database: Database, partition: int, epoch: int, answered_below: Callable[[], int]
    ) -> None:
        self.partition = partition
        self._database = database
        self._epoch = epoch
        self._answered_below = answered_below
        self._states = States("ledger", database.settings.data_schema)
        self.has_outgoing = asyncio.Event()

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self._database.transaction() as connection:
            await connection.execute(_SQL["mark_session"], self.partition)
            yield connection
        self.has_outgoing.set()

    def connection(self) -> AbstractAsyncContextManager[Connection]:
        return self._database.connection()

    async def dataset(self, name: str) -> Dataset:
        async with self._database.connection() as connection:
            return (await self._states.load(connection, name, None)).dataset

    async def execution(self, dataset: str, execution_id: str) -> Execution | None:
        async with self._database.connection() as connection:
            return (await self._states.load(connection, dataset, execution_id)).execution

    async def current(self, connection: Connection, known: Execution) -> Execution:
        return (await self._states.load(connection, known.dataset, known.id)).execution or known

    async def is_answered(self, name: str, offset: int) -> bool:
        rows = await self._database.fetch(_SQL["answered_offset"], name)
        return any(offset <= latest for (latest,) in rows)

    async def decide(self, command: Command, offset: int | None = None) -> State:
        async with self.transaction() as connection:
            return await self.decide_within(connection, command, offset)

    async def decide_within(
        self, connection: Connection, command: Command, offset: int | None = None
    ) -> State:
        """Decide and record. This holds up the partition's other decisions, so commit soon after.

        `offset` is the command's place on the commands topic, if it came from there.
        """
        mine = (self.partition, self._epoch, self._answered_below())
        if not await connection.fetchval(_SQL["check_epoch"], *mine):
            raise FencedError(self.partition)
        execution_id = command.execution if isinstance(command, ExecutionCommand) else None
        dataset, execution = await self._states.load(connection, command.dataset, execution_id)
        now, outgoing = datetime.now(UTC), []
        for event in decide(dataset, execution, command):
            fact = Fact(dataset.name, dataset.sequence + 1, now, event)
            dataset, execution = evolve(dataset, execution, fact)
            outgoing.append(encode_fact(fact))
        if outgoing:
            await self._states.save(connection, State(dataset, execution))
            await connection.execute(_SQL["add_to_outbox"], self.partition, dataset.name, outgoing)
        if offset is not None:
            await connection.execute(_SQL["mark_answered"], dataset.name, offset)
        return State(dataset, execution)

    async def outgoing(self) -> list[Outgoing]:
        return [
            Outgoing(*row) for row in await self._database.fetch(_SQL["outbox"], self.partition)
        ]

    async def relayed(self, sent: Sequence[Outgoing], next_offset: int) -> None:
        ids = [each.id for each in sent]
        await self._database.fetch(_SQL["relayed"], self.partition, ids, next_offset)

    async def beat(self) -> None:
        """Show that the partition has a living owner."""
        if not await self._database.fetch(_SQL["beat"], self.partition, self._epoch):
            raise FencedError(self.partition)

    async def release(self) -> None:
        await self._database.fetch(_SQL["release"], self.partition, self._epoch)
