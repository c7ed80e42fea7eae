"""`forebay replay`: wires a replay to Kafka and PostgreSQL, and shows how it goes."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from rich import progress as bars
from rich.console import Console

from forebay.projections.database import Database
from forebay.schemas.errors import ForebayError, UnavailableError
from forebay.schemas.names import new_id
from forebay.schemas.settings import Settings
from forebay.streams.log.topics import Topics
from forebay.streams.refolding.replay import TABLES_AT_ONCE, Progress, Replay

_CONNECTIONS = TABLES_AT_ONCE + 3
_REDRAW_SECONDS = 0.1


async def replay(settings: Settings) -> Progress:
    topics = Topics(settings)
    with ThreadPoolExecutor(TABLES_AT_ONCE) as threads:
        try:
            async with Database(settings, _CONNECTIONS) as database:
                await database.prepare(await topics.prepare())
                work = Replay(database, topics, threads, new_id())
                async with _shown(work.progress):
                    await work.run(failed_too=True)
                return work.progress
        except UnavailableError as error:
            advice = "Run it again: it goes on from where it stopped."
            raise ForebayError("unavailable", f"{error} {advice}") from None


@asynccontextmanager
async def _shown(progress: Progress) -> AsyncIterator[None]:
    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description:<7}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
    )
    with bars.Progress(
        *columns,
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        events, rows = bar.add_task("events", total=None), bar.add_task("rows", total=None)

        async def redraw() -> None:
            while True:
                bar.update(events, completed=progress.events, total=progress.events_in_all or None)
                bar.update(rows, completed=progress.rows, total=progress.rows_in_all or None)
                await asyncio.sleep(_REDRAW_SECONDS)

        drawing = asyncio.create_task(redraw())
        try:
            yield
        finally:
            drawing.cancel()
