"""What all of a worker's executions share."""

import asyncio
from concurrent.futures import Executor
from dataclasses import dataclass, field

from forebay.projections.database import Database
from forebay.schemas.settings import Settings
from forebay.streams.log.writer import LogWriter
from forebay.streams.refolding.stored_loads import Means

# How many executions run at once. Unfinished uploads have places of their own, so that slow
# senders can never keep a complete file waiting.
COMPLETE_AT_ONCE = 8
UNFINISHED_AT_ONCE = 8
AT_ONCE = COMPLETE_AT_ONCE + UNFINISHED_AT_ONCE
# A file that takes an earlier place has other loads read beside it.
THREADS = AT_ONCE + COMPLETE_AT_ONCE


@dataclass(frozen=True)
class Resources:
    settings: Settings
    database: Database
    log: LogWriter
    threads: Executor
    # Tells this process from an earlier one that died.
    process_id: str
    complete: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(COMPLETE_AT_ONCE))
    unfinished: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(UNFINISHED_AT_ONCE)
    )
    # After a crash, the files that were in progress run one by one, to show which one caused it.
    suspects: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def take_all_places(self) -> None:
        places = [self.complete] * COMPLETE_AT_ONCE + [self.unfinished] * UNFINISHED_AT_ONCE
        await asyncio.gather(*(each.acquire() for each in places))

    @property
    def means(self) -> Means:
        return Means(self.settings, self.log.topics, self.threads)
