"""What the routes work with."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import litestar
from litestar.datastructures import State

from forebay.projections.history import History
from forebay.schemas.settings import Settings
from forebay.streams.log.writer import LogWriter

HttpRequest: TypeAlias = litestar.Request[Any, Any, State]


@dataclass(frozen=True)
class Services:
    settings: Settings
    history: History
    log: LogWriter


def services_of(request: HttpRequest) -> Services:
    services: Services = request.app.state.services
    return services
