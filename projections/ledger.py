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

from forebay.projections.database import UNLESS_FROZEN, Call, Connection, Database, check_version
from forebay.projections.fencing import FencedError, end_marked, mark
from forebay.projections.sql import statements
from forebay.projections.states import State, States, executions_in, to_json
from forebay.schemas.commands import BeginAttempt, Command, Execute, ExecutionCommand
from forebay.schemas.dataset import Dataset
from forebay.schemas.decide import decide
from forebay.schemas.errors import Failure, LoadError
from forebay.schemas.events import DatasetDefined, ErasureStarted, UploadProgressed
from forebay.schemas.evolve import evolve
from forebay.schemas.execution import Execution
from forebay.schemas.facts import Fact, encode_fact

_SQL = statements("ledger")
# The events that begin a load wait so long for its outcome. A small file's then go as one batch.
_PRELUDE_SECONDS = 0.05
OUTGOING_AT_ONCE = 200


class NotToCommitError(Exception):
    """Rolls a transaction back. Its outcome is then decided by itself."""

    def __init__(self, outcome: Command) -> None:
        self.outcome = outcome


class Claim(NamedTuple):
    epoch: int
    decisions: int
    # The process that had the partition and never let go of it.
    former_owner: str | None
    commands_offset: int
    events_offset: int


class Outgoing(NamedTuple):
    id: int
    # Its transaction.
    decision: str
    dataset: str
    event: bytes


class Outset(NamedTuple):
    """What to know before work on an execution begins. See `BeginAttempt`."""

    results_from: int
    last_logged: int
    # Why a replay could not bring the dataset's table up to date.
    arrears: Failure | None

    def check_table(self) -> None:
        if self.arrears:
            raise LoadError(
                "table_behind_log",
                "A replay could not bring the table up to date. Mend the cause, or roll back "
                f"the load to blame, and run `forebay replay`. {self.arrears.message}",
            )


async def claim(database: Database, partition: int, owner: str) -> Claim:
    """Take the partition over, and end what its former owner has open."""
    while True:
        await end_marked(database, "partitions", partition)
        try:
            async with database.transaction() as connection:
                await connection.execute(f"SET LOCAL lock_timeout = '200ms'; {UNLESS_FROZEN}")
                [row] = await connection.fetch(_SQL["claim"], partition, owner)
                await check_version(connection)
        except asyncpg.LockNotAvailableError:
            continue
        await end_marked(database, "partitions", partition)  # any that began in between
        return Claim(*row)


async def running_executions(database: Database) -> list[Execution]:
    return executions_in(await database.fetch(_SQL["running"]))


async def overdue(database: Database, now: datetime) -> list[str]:
    return [name for (name,) in await database.fetch(_SQL["overdue"], now)]


async def parts_of(source: Database | Connection, upload: str, start: int) -> list[tuple[int, str]]:
    """A resumable upload's, from a chunk number on: each one's first chunk, and its request."""
    return [(first, part) for first, part in await source.fetch(_SQL["parts"], upload, start)]


async def record(
    connection: Connection, states: States, state: State, facts: Sequence[Fact], *also: Call
) -> None:
    """Save the state that facts of one execution have led to, and what else they bring."""
    name = state.dataset.name
    await states.save(connection, state, *also)
    for fact in facts:
        if isinstance(event := fact.event, DatasetDefined):
            kept = (name, event.version, to_json(event.definition))
            await connection.execute(_SQL["keep_definition"], *kept)
        elif isinstance(event, UploadProgressed) and event.part:
            await connection.execute(
                _SQL["keep_part"], event.execution, event.part, event.first_chunk
            )
        elif isinstance(event, ErasureStarted):
            await connection.execute(_SQL["forget_sketch"], name, event.execution)
    if answered := [f.command_offset for f in facts if f.command_offset is not None]:
        await connection.execute(_SQL["mark_answered"], name, max(answered))


class Ledger:
    def __init__(
        self, database: Database, partition: int, claim: Claim, answered_below: Callable[[], int]
    ) -> None:
        self.partition = partition
        self._database = database
        self._epoch = claim.epoch
        # The count of decisions that are known to have committed, and of those on their way.
        self._decisions = claim.decisions
        self._deciding: dict[Connection, int] = {}
        self._answered_below = answered_below
        self._states = States("ledger", database.settings.data_schema)
        self.has_outgoing = asyncio.Event()
        self._reminder: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        """For work that ends in decisions."""
        async with self._committing(is_prelude=False) as connection:
            await mark(connection, self.partition)
            yield connection

    @asynccontextmanager
    async def _committing(self, *, is_prelude: bool) -> AsyncIterator[Connection]:
        async with self._database.transaction() as connection:
            try:
                yield connection
            finally:
                decisions = self._deciding.pop(connection, 0)
        self._decisions = max(self._decisions, decisions)
        if not is_prelude:
            self._wake_relay()
        elif self._reminder is None:
            loop = asyncio.get_running_loop()
            self._reminder = loop.call_later(_PRELUDE_SECONDS, self._wake_relay)

    def _wake_relay(self) -> None:
        if self._reminder:
            self._reminder.cancel()
        self._reminder = None
        self.has_outgoing.set()

    @property
    def _mine(self) -> tuple[int, int, int]:
        return self.partition, self._epoch, self._decisions

    def connection(self) -> AbstractAsyncContextManager[Connection]:
        return self._database.connection()

    async def dataset(self, name: str) -> Dataset:
        async with self._database.connection() as connection:
            return (await self._states.load(connection, name, None)).dataset

    async def current(self, connection: Connection, known: Execution) -> Execution:
        return (await self._states.load(connection, known.dataset, known.id)).execution or known

    async def outset(self, dataset: str, execution_id: str | None = None) -> Outset:
        asked = (self.partition, dataset, execution_id)
        [(offset, attempt, error)] = await self._database.fetch(_SQL["outset"], *asked)
        return Outset(offset, attempt, error and msgspec.json.decode(error, type=Failure))

    async def is_answered(self, name: str, offset: int) -> bool:
        rows = await self._database.fetch(_SQL["answered_offset"], name)
        return any(offset <= latest for (latest,) in rows)

    async def decide(self, command: Command, offset: int | None = None) -> State:
        is_prelude = isinstance(command, BeginAttempt) or (
            isinstance(command, Execute) and command.upload.content is not None
        )
        async with self._committing(is_prelude=is_prelude) as connection:
            return await self.decide_within(connection, command, offset)

    async def decide_within(
        self, connection: Connection, command: Command, offset: int | None = None
    ) -> State:
        """Decide and record. This holds up the partition's other decisions, so commit soon after.

        `offset` is the command's place on the commands topic, if it came from there.
        """
        await self.check_epoch(connection)
        execution_id = command.execution if isinstance(command, ExecutionCommand) else None
        state = before = await self._states.load(connection, command.dataset, execution_id)
        now, facts = datetime.now(UTC), []
        for event in decide(*before, command):
            facts.append(Fact(command.dataset, state.dataset.sequence + 1, now, event, offset))
            state = State(*evolve(*state, facts[-1]))
        if facts:
            outgoing = (command.dataset, before.dataset.sequence, list(map(encode_fact, facts)))
            sending = (_SQL["add_to_outbox"], self.partition, *outgoing)
            await record(connection, self._states, state, facts, sending)
        return state

    async def check_epoch(self, connection: Connection) -> None:
        """After this, the transaction commits before any new owner's, or not at all."""
        count = await connection.fetchval(_SQL["check_epoch"], *self._mine, self._answered_below())
        if count is None:
            raise FencedError(self.partition)
        self._deciding[connection] = count

    async def outgoing(self) -> list[Outgoing]:
        rows = await self._database.fetch(_SQL["outbox"], *self._mine, OUTGOING_AT_ONCE)
        return [Outgoing(*row) for row in rows]

    async def relayed(self, sent: Sequence[Outgoing], next_offset: int) -> None:
        ids, decisions = [each.id for each in sent], {each.decision for each in sent}
        await self._database.fetch(_SQL["relayed"], *self._mine, ids, next_offset, decisions)

    async def beat(self) -> None:
        """Show that the partition has a living owner."""
        if not await self._database.fetch(_SQL["beat"], *self._mine, self._answered_below()):
            raise FencedError(self.partition)

    async def release(self) -> None:
        await self._database.fetch(_SQL["release"], self.partition, self._epoch)
