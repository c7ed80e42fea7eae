"""The ways into a database for users' SQL. For Forebay's own, see `logins`."""

from abc import ABC, abstractmethod
from typing import Any

import asyncpg

from forebay.projections.database import Link
from forebay.schemas.errors import ForebayError

_CONNECT_SECONDS = 10
FAULTS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)


class Gateway(ABC):
    """The way into one database, as one login."""

    @abstractmethod
    async def connect(self) -> Link: ...

    @abstractmethod
    async def end(self, pid: int) -> None:
        """SQL can catch a request to cancel it, but not the end of its session."""

    async def end_if_obstructing(self, pid: int) -> bool:
        return False

    @staticmethod
    async def dial(dsn: str, **options: Any) -> Link:
        link: Link = await asyncpg.connect(
            dsn,
            timeout=_CONNECT_SECONDS,
            statement_cache_size=0,
            server_settings={"application_name": "forebay sql"},
            **options,
        )
        return link


class SourceGateway(Gateway):
    def __init__(self, url: str, credentials: dict[str, str]) -> None:
        self._url = url
        # With no password, the driver would send the worker's own PGPASSWORD.
        self._options = {"password": "", **credentials}

    async def connect(self) -> Link:
        try:
            return await self.dial(self._url, **self._options)
        except (*FAULTS, ValueError) as error:
            reason = str(error) or "it does not answer"
            raise ForebayError(
                "source_unreachable", f"The source cannot be reached: {reason}."
            ) from None

    async def end(self, pid: int) -> None:
        link = await self.connect()
        try:
            await link.execute("SELECT pg_terminate_backend($1)", pid, timeout=_CONNECT_SECONDS)
        finally:
            link.terminate()
