"""A PostgreSQL login for each author, which can read that author's datasets and no more.

`SET ROLE` would be no sandbox, as SQL can reset it.
"""

import asyncio
import hashlib
import random
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

import asyncpg

from forebay.projections.database import Connection, Database, Link
from forebay.projections.sandbox.gateways import Gateway
from forebay.projections.sql import statements
from forebay.schemas.access import Rights
from forebay.schemas.automation.sql_text import identifier
from forebay.schemas.errors import ForebayError, RefusedError
from forebay.schemas.names import MAX_NAME_BYTES, cut, quote, unqualify

T = TypeVar("T")

_SQL = statements("sandbox")
_TRIES = 12
# Another worker, or a load, has changed the same entry of PostgreSQL's catalog.
_RACES = (
    asyncpg.InternalServerError,
    asyncpg.UniqueViolationError,
    asyncpg.DuplicateObjectError,
    asyncpg.DuplicateSchemaError,
    asyncpg.LockNotAvailableError,
    asyncpg.InvalidAuthorizationSpecificationError,
)
_BRIEFLY = "SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '2s'"


class Logins:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._database_name = ""

    async def of(self, author: str) -> "Login":
        if not self._database_name:
            [(self._database_name,)] = await self._database.fetch("SELECT current_database()")
        return Login(self._database, self._database_name, author, self._locks[author])


class Login(Gateway):
    def __init__(
        self, database: Database, database_name: str, author: str, lock: asyncio.Lock
    ) -> None:
        self._database = database
        self._database_name = database_name
        self._lock = lock
        system = database.settings.system_schema
        # Roles belong to the whole cluster.
        mark = hashlib.sha256(repr((database_name, system, author)).encode()).hexdigest()[:12]
        plain = f"{system}_{author}"
        self._name = cut(plain, f"_{mark}")
        self.own_space = plain if len(plain) <= MAX_NAME_BYTES else self._name

    async def admit(
        self, rights: Rights | None, names: Collection[str], space: str | None
    ) -> dict[str, str]:
        """Let it read what it may of the datasets that are named, and write to a space.

        Returns the tables of the named datasets.
        """

        async def admit() -> dict[str, str]:
            async with self._database.transaction() as connection:
                await connection.execute(_BRIEFLY)
                if not await connection.fetchval(_SQL["role_exists"], self._name):
                    role = quote(self._name)
                    await connection.execute(f"CREATE ROLE {role}; GRANT {role} TO CURRENT_USER")
                if space:
                    await self._make_space(connection, space)
                return await self._grant(connection, rights, names) if rights else {}

        return await self._patiently(admit)

    async def connect(self) -> Link:
        """It can log in only for this moment, so a password that its SQL sets is of no use."""

        async def connect() -> Link:
            password = secrets.token_hex(24)
            await self._alter(f"LOGIN PASSWORD '{password}'")
            try:
                dsn = self._database.settings.require("postgres_dsn")
                link = await self.dial(
                    dsn, user=self._name, password=password, database=self._database_name
                )
            except BaseException:
                await self._alter("NOLOGIN")
                raise
            try:
                await self._alter("NOLOGIN")
            except BaseException:
                link.terminate()
                raise
            return link

        return await self._patiently(connect)

    async def end(self, pid: int) -> None:
        await self._database.fetch(_SQL["end_session"], pid, self._name)

    async def end_if_obstructing(self, pid: int) -> bool:
        return bool(await self._database.fetch(_SQL["end_if_locking"], pid, self._name))

    async def _alter(self, change: str) -> None:
        async with self._database.connection() as connection:
            await connection.execute(f"{_BRIEFLY}; ALTER ROLE {quote(self._name)} {change}")

    async def _grant(
        self, connection: Connection, rights: Rights, names: Collection[str]
    ) -> dict[str, str]:
        role, named = quote(self._name), {}
        for name, table, granted in await connection.fetch(
            _SQL["datasets"], self._name, list(names)
        ):
            if name in names:
                named[name] = table
            if rights.has("read", name) == granted:
                continue
            # With the lock, no load alters the table at the same moment.
            change = (
                f"REVOKE ALL ON {table} FROM {role}"
                if granted
                else f"GRANT USAGE ON SCHEMA {quote(unqualify(table)[0])} TO {role}; "
                f"GRANT SELECT ON {table} TO {role}"
            )
            await connection.execute(f"LOCK TABLE {table} IN ACCESS SHARE MODE; {change}")
        return named

    async def _make_space(self, connection: Connection, space: str) -> None:
        """Each has one author, or one could plant a function for another's SQL to call.

        In a schema that Forebay did not make, only PostgreSQL's own grants count.
        """
        schema, mark = identifier(space), f"A space of {self._name}"
        comment, may_create = await connection.fetchrow(_SQL["space"], space, self._name) or (
            mark,
            None,
        )
        if may_create is None:
            is_reserved = space.startswith(f"{self._database.settings.system_schema}_")
            # A login's search path starts with the schema of its own name.
            if space != self.own_space and (
                is_reserved
                or space == "public"
                or await connection.fetchval(_SQL["role_exists"], space)
            ):
                raise RefusedError("space_reserved", f"A space cannot be named {space}.")
            comment_on = await connection.fetchval("SELECT format('IS %L', $1::text)", mark)
            await connection.execute(
                f"CREATE SCHEMA {schema}; COMMENT ON SCHEMA {schema} {comment_on}"
            )
        if comment == mark and not may_create:
            await connection.execute(
                f"GRANT USAGE, CREATE ON SCHEMA {schema} TO {quote(self._name)}"
            )

    async def _patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        tries = 0
        while True:
            try:
                async with self._lock:
                    return await attempt()
            except asyncpg.PostgresError as error:
                if (tries := tries + 1) == _TRIES or not isinstance(error, _RACES):
                    raise ForebayError(
                        "login_refused",
                        f"The login for users' SQL cannot be set up: {error}. Forebay's own login "
                        f"needs CREATEROLE, and pg_hba.conf must let {self._name} in by password.",
                    ) from None
            await asyncio.sleep(random.uniform(0, 0.03 * tries))
