"""Wires the HTTP API to Kafka and PostgreSQL, and serves it."""

import asyncio
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import structlog
import uvicorn

from forebay.api.http.app import create_app
from forebay.api.http.services import Services
from forebay.projections.database import Database
from forebay.projections.history import History
from forebay.schemas.errors import ForebayError, UnavailableError
from forebay.schemas.settings import DEFAULT_PORT, Settings
from forebay.streams.log.topics import Topics
from forebay.streams.log.writer import LogWriter

_CONNECTIONS = 10
_PREVIEWS = 8
_DRAIN_SECONDS = 5


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process has its own handlers


async def serve(settings: Settings) -> None:
    settings.require("token")
    topics = Topics(settings)
    async with Database(settings, _CONNECTIONS) as database, LogWriter(topics) as log:
        while True:
            try:
                await database.prepare(await topics.prepare())
                break
            except UnavailableError as error:
                structlog.get_logger().warning("server_waiting", reason=str(error))
                await asyncio.sleep(1)
        history = History(database)
        config = uvicorn.Config(
            create_app(Services(settings, history, log, database, ThreadPoolExecutor(_PREVIEWS))),
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([_listen(settings)]))
        listening = asyncio.create_task(history.listen())
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            await serving
            listening.cancel()


def _listen(settings: Settings) -> socket.socket:
    address = (settings.host, settings.port or DEFAULT_PORT)
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise ForebayError(
            "port_taken",
            f"Cannot listen on {address[0]}:{address[1]}: {error.strerror}. "
            "Set FOREBAY_PORT or FOREBAY_HOST to another.",
        ) from None
    structlog.get_logger().info("server_listening", host=address[0], port=address[1])
    return listener
