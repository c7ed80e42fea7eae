"""What the routes work with."""

import asyncio
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import litestar
from litestar.datastructures import State

from forebay.projections.database import Database
from forebay.projections.history import History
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


def services_of(request: HttpRequest) -> Services:
    services: Services = request.app.state.services
    return services
