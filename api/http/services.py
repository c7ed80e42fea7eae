"""What the routes work with."""

import asyncio
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeAlias

import litestar
from litestar.datastructures import State

from forebay.api.http.limits import Places
from forebay.projections.catalog import Catalog
from forebay.projections.database import Database
from forebay.projections.history import History
from forebay.schemas.access import Caller
from forebay.schemas.commands import Answered
from forebay.schemas.errors import RefusedError, UsageError
from forebay.schemas.settings import Settings
from forebay.streams.log.resuming import Resumables
from forebay.streams.log.tokens import Tokens
from forebay.streams.log.writer import LogWriter

HttpRequest: TypeAlias = litestar.Request[Caller, Any, State]

_SCANS = 4
_LISTENERS = 128


class Services:
    def __init__(
        self, settings: Settings, database: Database, log: LogWriter, threads: Executor
    ) -> None:
        self.settings = settings
        self.database = database
        self.log = log
        # For previews.
        self.threads = threads
        self.history = History(database)
        self.catalog = Catalog(database, "history")
        self.tokens = Tokens(log)
        self.resumables = Resumables(log, settings)
        # Scans of whole tables must leave connections for everything else.
        self.scans = asyncio.Semaphore(_SCANS)
        self.uploads = Places("uploads", settings.max_uploads, settings.max_uploads_per_sender)
        self.listeners = Places("event streams", _LISTENERS, settings.max_listeners_per_sender)
        self.is_draining = False

    async def carry_out(self, command: Answered, seconds: float) -> bool:
        """Whether it was done in time. It raises the command's refusal."""
        assert command.id is not None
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
