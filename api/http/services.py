"""What the routes work with."""

import asyncio
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import litestar
from litestar.datastructures import State

from forebay.projections.database import Database
from forebay.projections.history import History
from forebay.schemas.commands import Answered
from forebay.schemas.errors import RefusedError, UsageError
from forebay.schemas.settings import Settings
from forebay.streams.log.writer import LogWriter

HttpRequest: TypeAlias = litestar.Request[str, Any, State]


@dataclass(frozen=True)
class Services:
    settings: Settings
    history: History
    log: LogWriter
    database: Database
    # For previews.
    threads: Executor
    # Scans of whole tables must leave connections for everything else.
    scans: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))

    async def carry_out(self, command: Answered, seconds: float) -> bool:
        """Whether it was done in time. It raises the command's refusal."""
        await self.log.command(command)
        look = partial(self.history.answers, command.id)
        answers = await self.history.wait(command.id, look, bool, seconds)
        for error in filter(None, answers):
            kind = UsageError if error.code == "invalid_definition" else RefusedError
            raise kind(error.code, error.message)
        return bool(answers)


def services_of(request: HttpRequest) -> Services:
    services: Services = request.app.state.services
    return services
