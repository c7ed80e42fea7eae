"""What operators ask of the database: counters, freshness, and how far the agents have read."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import msgspec

from forebay.projections.database import Database
from forebay.projections.history import like
from forebay.projections.sql import statements
from forebay.schemas.errors import Failure
from forebay.schemas.status import Health

_SQL = statements("monitoring")
MAX_DATASETS = 1000


class Freshness(NamedTuple):
    name: str
    last_loaded_at: datetime | None
    due_at: datetime | None
    late: bool
    waiting: int


async def totals(database: Database) -> dict[tuple[str, str], float]:
    return {(metric, label): value for metric, label, value in await database.fetch(_SQL["totals"])}


async def health(database: Database) -> Health:
    """With no lag, which takes Kafka too."""
    [(unowned, events, age, erasures)] = await database.fetch(_SQL["health"])
    return Health(
        unowned_partitions=unowned,
        lag=None,
        outbox_events=events,
        outbox_age_seconds=age,
        erasures_pending=erasures,
    )


async def positions(database: Database) -> dict[str, int]:
    """For each topic, the sum over its partitions."""
    [row] = await database.fetch(_SQL["positions"])
    return dict(zip(("commands", "events", "validations"), map(int, row), strict=True))


async def freshness(database: Database, patterns: Iterable[str]) -> list[Freshness]:
    rows = await database.fetch(_SQL["datasets"], list(map(like, patterns)), MAX_DATASETS)
    return [Freshness(*row) for row in rows]


async def behind_log(database: Database, patterns: Iterable[str]) -> dict[str, Failure]:
    rows = await database.fetch(_SQL["arrears"], list(map(like, patterns)))
    return {name: msgspec.json.decode(error, type=Failure) for name, error in rows}
