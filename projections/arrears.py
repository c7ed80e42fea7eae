"""Folding the log's events into a ledger that lacks them.

The tables follow later. Until then each dataset is in arrears, with a note of what its table holds.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import groupby

import asyncpg
import msgspec

from forebay.projections.database import Connection, Database
from forebay.projections.ledger import Ledger, record
from forebay.projections.sql import statements
from forebay.projections.states import State, States, to_json
from forebay.projections.timeline import Timeline
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import Failure, ForebayError
from forebay.schemas.evolve import evolve, execution_of
from forebay.schemas.facts import Fact

_SQL = statements("arrears")
_BEAT_SECONDS = 3


@asynccontextmanager
async def replaying_alone(database: Database) -> AsyncIterator[None]:
    async def beat(connection: Connection) -> None:
        with suppress(asyncpg.PostgresError, asyncpg.InterfaceError, OSError):
            while True:
                await asyncio.sleep(_BEAT_SECONDS)
                await connection.execute("SELECT")

    async with database.connection(once=True) as connection:
        await connection.execute(_SQL["lock"])
        beating = asyncio.create_task(beat(connection))
        try:
            yield
        finally:
            beating.cancel()


async def events_offsets(database: Database) -> dict[int, int]:
    return {row[0]: row[1] for row in await database.fetch(_SQL["events_offsets"])}


async def lacks_any(database: Database, facts: Sequence[Fact]) -> bool:
    rows = await database.fetch(_SQL["sequences"], {fact.dataset for fact in facts})
    known = {name: msgspec.json.decode(state, type=Dataset).sequence for name, state in rows}
    return any(fact.sequence > known.get(fact.dataset, 0) for fact in facts)


async def absorb(ledger: Ledger, states: States, facts: Sequence[Fact], next_offset: int) -> None:
    """One partition's facts, in the log's order. No event is sent for them."""
    latest: dict[str, int] = {}
    async with ledger.transaction() as connection:
        await ledger.check_epoch(connection)
        for (name, execution_id), run in groupby(
            facts, lambda f: (f.dataset, execution_of(f.event))
        ):
            state, fresh = await states.load(connection, name, execution_id), []
            before = state.dataset
            for fact in run:
                latest[name] = max(latest.get(name, 0), fact.sequence)
                if fact.sequence > state.dataset.sequence + 1:
                    raise ForebayError(
                        "log_damaged",
                        f"The log lacks event {state.dataset.sequence + 1} of {name}. Restore the "
                        "events topic, or a later backup of the database.",
                    )
                if fact.sequence > state.dataset.sequence:
                    state = State(*evolve(*state, fact))
                    fresh.append(fact)
            if fresh:
                await _open(connection, before)
                await record(connection, states, state, fresh)
        absorbed = (ledger.partition, next_offset, list(latest), list(latest.values()))
        await connection.execute(_SQL["absorbed"], *absorbed)


async def _open(connection: Connection, dataset: Dataset) -> None:
    if not await connection.fetchval(_SQL["is_open"], dataset.name):
        loads = [each.id for each in await Timeline(connection, dataset.name).in_effect()]
        await connection.execute(_SQL["open"], dataset.name, to_json(dataset), loads)


async def datasets(database: Database, *, failed_too: bool) -> list[str]:
    return [name for (name,) in await database.fetch(_SQL["datasets"], failed_too)]


async def held(connection: Connection, name: str) -> tuple[Dataset, list[str]]:
    """The dataset as its table stands, and the ids of the loads that the table is the fold of."""
    [(state, loads)] = await connection.fetch(_SQL["held"], name)
    return msgspec.json.decode(state, type=Dataset), loads


async def hold(connection: Connection, dataset: Dataset, loads: Sequence[str]) -> None:
    await connection.execute(_SQL["hold"], dataset.name, to_json(dataset), loads)


async def fail(connection: Connection, name: str, error: Failure) -> None:
    await connection.execute(_SQL["fail"], name, to_json(error))


async def close(connection: Connection, name: str) -> None:
    await connection.execute(_SQL["close"], name)


async def is_failed(connection: Connection, name: str) -> bool:
    return bool(await connection.fetchval(_SQL["is_failed"], name))
