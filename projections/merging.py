"""Moving staged rows into a table, with a few set-based statements."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from forebay.projections.database import Connection
from forebay.projections.refused_rows import (
    AMONG,
    ROW_ERRORS,
    RowsRefusedError,
    find_refused,
    repeated_key,
)
from forebay.projections.sql import statements
from forebay.schemas.errors import LoadError
from forebay.schemas.execution import Rows
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote, quote_all
from forebay.schemas.validations import Refused

ORIGIN = (LOAD_COLUMN, LINE_COLUMN)
_WORTH_ANALYSING = 2000


async def count(connection: Connection, statement: str, *arguments: object) -> int:
    """How many rows the statement wrote."""
    return int((await connection.execute(statement, *arguments)).rpartition(" ")[2])


def equal_on(
    left: str, right: str, names: Iterable[str], others: Iterable[str] | None = None
) -> str:
    pairs = zip(names, others or names, strict=True)
    return " AND ".join(f"{left}.{quote(a)} = {right}.{quote(b)}" for a, b in pairs) or "false"


@dataclass(frozen=True)
class Merge:
    connection: Connection
    table: str
    staged: str
    columns: Sequence[str]
    # Without one, every staged row is new.
    key: Sequence[str]
    # The columns that an update sets, and by which rows are compared.
    changing: Sequence[str]
    max_refused: int = 0
    # Conditions on the table's rows `t` and on the staged rows `s`. The others are left alone.
    scope: str = "true"
    among: str = "true"
    # Compared, but never set.
    fixed: Sequence[str] = ()
    # Where an upsert keeps the rows that it is about to change.
    images: str = ""

    async def upsert(self, staged: int, required: Sequence[str]) -> tuple[Rows, int]:
        """The last row of a key wins, and only the file's own columns change.

        With `images`, it also tells how many of the changed rows were another program's.
        """
        if staged > _WORTH_ANALYSING:
            await self.analyse()
        superseded = await self._count("drop_superseded") if await self._value("may_repeat") else 0
        lacking = [name for name in required if name not in self.changing]
        if lacking and (lines := await self._value("new_lines")):
            why = "is not allowed in a new row: the field is required"
            raise RowsRefusedError([Refused(lines, lacking[0], "required", why)])
        if self.images:
            async with self._planned():
                [(new, changed, foreign)] = await self.connection.fetch(self._sql()["keep_images"])
            rows = await self.write(updates=changed > 0, inserts=new > 0)
        else:
            rows = await self.write()
            new, changed, foreign = rows.inserted, rows.updated, 0
        unchanged = staged - superseded - new - changed
        return rows + Rows(superseded=superseded, unchanged=unchanged), foreign

    async def displace(self) -> Rows:
        """Insert, in place of any rows in scope that have the same keys."""
        await self.analyse()
        superseded = await replace(self, scope="true")._count("drop_superseded")
        await self._count("delete_matched")
        return await replace(self, key=(), scope="true").write() + Rows(superseded=superseded)

    async def overwrite(self) -> Rows:
        """Rows whose key stays are updated in place, so references to them hold."""
        if self.key:
            await self.analyse()
            await self.refuse_repeats()
        rows = await self.delete_absent() + await self.write()
        return rows + Rows(unchanged=await self._count("adopt_unchanged"))

    async def refuse_repeats(self) -> None:
        if lines := await self._value("repeated_lines"):
            raise RowsRefusedError([repeated_key(lines, self.key)])

    async def delete_absent(self) -> Rows:
        return Rows(deleted=await self._count("delete_absent"))

    async def delete_doubles(self) -> Rows:
        return Rows(deleted=await self._count("delete_doubles"))

    async def differences(self) -> Rows:
        """What it would take to make the table's rows the staged ones."""
        async with self._planned():
            [(extra, changed, missing)] = await self.connection.fetch(self._sql()["differences"])
        return Rows(deleted=extra, updated=changed, inserted=missing)

    async def may_drop_rows(self) -> bool:
        return bool(await self.connection.fetchval(self._sql()["may_drop_rows"], self.table))

    async def analyse(self) -> None:
        await self.connection.execute(f"ANALYZE {self.staged} ({quote_all(self.key)})")

    async def write(
        self, *, updates: bool = True, inserts: bool = True, search: bool = True
    ) -> Rows:
        """Update the rows that differ, insert the new ones, and `search` for any refused."""
        connection, updates = self.connection, updates and bool(self.key)
        try:
            async with connection.transaction():
                updated = await self._count("update") if updates else 0
                return Rows(updated=updated, inserted=await self._count("insert") if inserts else 0)
        except ROW_ERRORS as error:
            if not search:
                raise
            sql = replace(self, among=f"{self.among} AND {AMONG}")._sql(by_lookup=True)
            write = ";\n".join([*[sql["update"]] * updates, sql["insert"]])
            if refusals := await find_refused(
                connection, self.table, self.staged, write, self.max_refused
            ):
                raise RowsRefusedError(refusals) from None
            raise LoadError("postgres_refused", f"PostgreSQL refused: {error.args[0]}") from error

    async def _count(self, statement: str) -> int:
        async with self._planned():
            return await count(self.connection, self._sql()[statement])

    async def _value(self, statement: str) -> list[int]:
        found: list[int] = await self.connection.fetchval(self._sql()[statement])
        return found

    @asynccontextmanager
    async def _planned(self) -> AsyncIterator[None]:
        guarded = self.key and await self.connection.fetchval(
            self._sql()["avoid_nested_loops"], self.table
        )
        yield
        if guarded:
            await self.connection.execute("SET LOCAL enable_nestloop TO DEFAULT")

    def _sql(self, *, by_lookup: bool = False) -> dict[str, str]:
        equal_keys = equal_on("t", "s", self.key)
        same_key = f"{equal_keys} AND {self.scope}"
        found = f"FROM {self.table} AS t WHERE {same_key}"
        if by_lookup:
            # The table grows from slice to slice, so look each key up, whatever the statistics say.
            same_key, found = f"t.ctid = (SELECT t.ctid {found})", f"{found} OFFSET 0"
        values = [name for name in self.changing if name not in self.key]
        assigned = [name for name in dict.fromkeys([*values, *ORIGIN]) if name not in self.fixed]
        kept = [name for name in self.columns if name not in self.key]

        def of(side: str, names: Iterable[str]) -> list[str]:
            return [f"{side}.{quote(name)}" for name in names]

        old, new = (", ".join(of(side, values)) for side in "ts")
        return statements(
            "merging",
            table=self.table,
            staged=self.staged,
            among=self.among,
            scope=self.scope,
            key=quote_all(self.key),
            columns=quote_all([*self.columns, *ORIGIN]),
            equal_keys=equal_keys,
            same_key=same_key,
            is_new=f"NOT EXISTS (SELECT {found})",
            assignments=", ".join(f"{quote(name)} = s.{quote(name)}" for name in assigned),
            # *<> compares stored bytes: 1.5 differs from 1.50, and null equals null.
            differs=f"(ROW({old})::record *<> ROW({new})::record)",
            images=self.images,
            image_columns=quote_all([*self.key, *kept, *ORIGIN]),
            image_values=", ".join([*of("s", self.key), *of("t", [*kept, *ORIGIN])]),
        )


def unaccounted(table: str) -> LoadError:
    return LoadError(
        "rows_unaccounted",
        f"A trigger or rule on {table} drops or alters the changes, so none was made.",
    )
