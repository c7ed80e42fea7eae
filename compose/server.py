"""Wires the HTTP API to Kafka and PostgreSQL, and serves it."""

import asyncio
import math
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import structlog
import uvicorn

from forebay.api.http.app import create_app
from forebay.api.http.services import Services
from forebay.compose.connections import guarded_protocol
from forebay.projections.database import Database
from forebay.schemas.errors import ForebayError, UnavailableError, UsageError
from forebay.schemas.settings import DEFAULT_PORT, Settings, is_loopback
from forebay.streams.log.topics import Topics
from forebay.streams.log.writer import LogWriter

_CONNECTIONS = 10
_PREVIEWS = 8
# The share of the time to drain for which requests still wait for their outcomes.
_WAITING_SHARE = 0.5


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process has its own handlers


async def serve(settings: Settings) -> None:
    settings.require("token")
    if not (is_loopback(settings.host) or settings.tls_cert_file or settings.behind_proxy):
        raise UsageError(
            "tls_needed",
            f"On {settings.host}, tokens and files would travel in the clear. Set "
            "FOREBAY_TLS_CERT_FILE and FOREBAY_TLS_KEY_FILE, or FOREBAY_BEHIND_PROXY=true if a "
            "proxy in front ends TLS.",
        )
    topics = Topics(settings)
    async with Database(settings, _CONNECTIONS) as database, LogWriter(topics) as log:
        services = Services(settings, database, log, ThreadPoolExecutor(_PREVIEWS))
        server = _Server(_configure(services))
        while True:
            try:
                await database.prepare(await topics.prepare())
                await services.tokens.catch_up()
                break
            except UnavailableError as error:
                structlog.get_logger().warning("server_waiting", reason=str(error))
                await asyncio.sleep(1)
        serving = asyncio.create_task(server.serve([_listen(settings)]))
        # If either stopped, waiters would be slow, or a revoked token would go on working.
        following = [
            asyncio.create_task(each)
            for each in (services.history.listen(), services.tokens.follow())
        ]
        try:
            for ended in (await asyncio.wait([serving, *following], return_when="FIRST_COMPLETED"))[
                0
            ]:
                ended.result()
        finally:
            server.should_exit = services.is_draining = True
            await asyncio.wait([serving], timeout=_WAITING_SHARE * settings.drain_seconds)
            services.history.stop_waiting()
            await serving
            for task in following:
                task.cancel()
            await asyncio.wait(following)


def _configure(services: Services) -> uvicorn.Config:
    settings = services.settings
    config = uvicorn.Config(
        create_app(services),
        http=guarded_protocol(settings),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        ssl_certfile=settings.tls_cert_file,
        ssl_keyfile=settings.tls_key_file,
        timeout_keep_alive=math.ceil(settings.connection_idle_seconds),
        timeout_graceful_shutdown=math.ceil(settings.drain_seconds),
    )
    try:
        config.load()
    except OSError as error:
        raise UsageError(
            "invalid_setting", f"The TLS certificate or key cannot be used: {error}"
        ) from None
    return config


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
