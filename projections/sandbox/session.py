"""One transaction of users' SQL, in Forebay's database or a source's, within a time limit."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeAlias

import asyncpg

from forebay.projections.database import Link
from forebay.projections.sandbox.gateways import FAULTS, Gateway
from forebay.projections.sql import statements
from forebay.schemas.automation.runs import Receipt
from forebay.schemas.automation.sql_text import Statement
from forebay.schemas.errors import ForebayError, LoadError, UnavailableError
from forebay.schemas.names import quote_all

Sample: TypeAlias = list[dict[str, str | None]]

SAMPLE_ROWS = 20
_SAMPLE_CELL = 200
_SQL = statements("sandbox")
_WATCH_SECONDS = 0.5
# Values are written exactly, and alike on every server.
_SETTINGS = {
    "timezone": "UTC",
    "datestyle": "ISO, YMD",
    "intervalstyle": "iso_8601",
    "extra_float_digits": "3",
}


@asynccontextmanager
async def open_session(
    gateway: Gateway,
    seconds: float,
    label: str,
    path: Sequence[str] = (),
    snapshot: str | None = None,
) -> AsyncIterator["Session"]:
    """It is rolled back unless it is told to `commit`. Every fault in it is final.

    `path` is its search path. It sees the database as the exported `snapshot` does.
    """
    link = await gateway.connect()
    pid, is_idle = link.get_server_pid(), False
    watcher = asyncio.create_task(_watch(gateway, pid))
    # These two only matter if this process dies or freezes.
    limit = f"{min(round(1000 * (seconds + 5)), 2**31 - 1)}"
    limits = {"statement_timeout": limit, "idle_in_transaction_session_timeout": limit}
    limits["application_name"] = label
    script = [
        *[f"SET TRANSACTION SNAPSHOT '{snapshot}'"] * bool(snapshot),
        *(f"SET LOCAL {name} = '{value}'" for name, value in (_SETTINGS | limits).items()),
        *[f"SET LOCAL search_path = {quote_all(path)}"] * bool(path),
    ]
    try:
        async with asyncio.timeout(seconds) as deadline:
            await link.transaction(isolation="repeatable_read" if snapshot else None).start()
            await link.execute("; ".join(script))
            yield Session(link)
        is_idle = True
    except FAULTS as error:
        if deadline.expired():
            raise ForebayError(
                "sql_timed_out", f"The SQL was stopped after {seconds:g} s (FOREBAY_SQL_SECONDS)."
            ) from None
        if link.is_closed():  # the watcher may be about to say why
            await asyncio.wait([watcher], timeout=_WATCH_SECONDS / 5)
        if watcher.done() and not watcher.exception():
            raise ForebayError(
                "sql_failed", "The SQL was stopped, as it took an advisory lock."
            ) from None
        is_idle = isinstance(error, asyncpg.PostgresError)
        raise ForebayError("sql_failed", _explained(error)) from None
    except LoadError as error:  # from a COPY
        raise ForebayError("sql_failed", _explained(error.__cause__ or error)) from None
    finally:
        watcher.cancel()
        link.terminate()
        if not is_idle:
            with suppress(*FAULTS, ForebayError, UnavailableError):
                await gateway.end(pid)


async def _watch(gateway: Gateway, pid: int) -> None:
    while True:
        await asyncio.sleep(_WATCH_SECONDS)
        with suppress(UnavailableError):
            if await gateway.end_if_obstructing(pid):
                return


def _explained(error: BaseException) -> str:
    if not isinstance(error, asyncpg.PostgresError):
        return f"The connection to PostgreSQL failed: {error or type(error).__name__}"
    said = ". ".join(
        str(part).rstrip(".")
        for part in (error.args[0], *map(error.as_dict().get, ("detail", "hint")))
        if part
    )
    if isinstance(error, asyncpg.PostgresSyntaxError) and re.search(
        r'"(\(|current_setting)"', said
    ):
        said += '. For a parameter that is a name, write "${name}"'
    return f"PostgreSQL refused: {said}."


class Session:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._settings: dict[str, str] = {}

    async def bind(self, statement: Statement) -> str:
        """Its text, with each value read from a setting of this transaction.

        Unlike $1, that also works in COPY and in DDL.
        """
        if not statement.values:
            return statement.text([])
        for value in statement.values:  # equal ones must read alike, as in a GROUP BY
            self._settings.setdefault(value, f"forebay.value_{len(self._settings)}")
        names = [self._settings[value] for value in statement.values]
        kinds = await self._types_of(statement)
        await self.link.execute(_SQL["bind"], names, statement.values)
        pairs = zip(names, kinds, strict=True)
        return statement.text([f"(current_setting('{name}')::{kind})" for name, kind in pairs])

    async def type_names(self, types: Sequence[Any]) -> list[str]:
        return [
            name for (name,) in await self.link.fetch(_SQL["type_names"], [t.oid for t in types])
        ]

    async def execute(self, text: str) -> int | None:
        """Returns how many rows it concerned, if PostgreSQL says."""
        last_word = (await self.link.execute(text) or "").rpartition(" ")[2]
        return int(last_word) if last_word.isdigit() else None

    async def sample(self, text: str) -> tuple[int | None, Sample | None]:
        """Like `execute`, with the first rows of any result."""
        prepared = await self.link.prepare(text, name="forebay_sample")
        if not prepared.get_attributes():
            return await self.execute(text), None
        cursor = await prepared.cursor()
        rows = await cursor.fetch(SAMPLE_ROWS)
        rest = await cursor.forward(2**31 - 1) if len(rows) == SAMPLE_ROWS else 0
        return len(rows) + rest, [
            {
                name: None if value is None else str(value)[:_SAMPLE_CELL]
                for name, value in row.items()
            }
            for row in rows
        ]

    async def end_orphans(self, label_start: str) -> None:
        """The sessions of a dead worker run on, and keep their locks."""
        await self.link.execute(_SQL["end_orphans"], label_start)

    async def receipt(self, rows: int | None) -> Receipt:
        await self.link.execute("SET CONSTRAINTS ALL IMMEDIATE")
        [(transaction, started_at)] = await self.link.fetch(_SQL["receipt"])
        return Receipt(rows=rows, transaction=transaction, server_started_at=started_at)

    async def commit(self) -> None:
        await self.link.execute("COMMIT")

    async def has_committed(self, receipt: Receipt) -> bool | None:
        """Of another session's transaction, which it ends if need be. None if nobody can tell."""
        while True:
            [(status, started_at)] = await self.link.fetch(_SQL["fate"], str(receipt.transaction))
            if status != "in progress":
                break
            if started_at == receipt.server_started_at:
                await self.link.execute(_SQL["end_transaction"], str(receipt.transaction))
            await self.link.execute("SELECT pg_stat_clear_snapshot(), pg_sleep(0.05)")
        if status == "aborted":
            return False
        # After a crash, a server can give the same number to another transaction.
        return True if status and started_at == receipt.server_started_at else None

    async def _types_of(self, statement: Statement) -> list[str]:
        """As PostgreSQL would infer them for $1, $2 and so on. Text where it cannot."""
        values = statement.values
        numbers, as_text = list(range(len(values))), set[int]()
        for _ in range(len(values) + 2):
            gaps = [f"${number + 1}" + "::text" * (number in as_text) for number in numbers]
            await self.link.execute("SAVEPOINT probe")
            try:
                types = (await self.link.prepare(statement.text(gaps))).get_parameters()
            except asyncpg.PostgresError as error:
                await self.link.execute("ROLLBACK TO probe; RELEASE probe")
                if isinstance(error, asyncpg.GroupingError):
                    numbers, as_text = list(map(list(dict.fromkeys(values)).index, values)), set()
                elif isinstance(error, asyncpg.IndeterminateDatatypeError) and (
                    open_one := re.search(r"\$(\d+)", str(error))
                ):
                    as_text.add(int(open_one[1]) - 1)
                else:
                    break
            else:
                await self.link.execute("RELEASE probe")
                if len(types) == len(set(numbers)):
                    return await self.type_names([types[number] for number in numbers])
                break
        return ["text"] * len(values)
