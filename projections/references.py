"""Other tables' foreign keys to a dataset's table. A cascade would change rows that no log has."""

from collections.abc import Collection, Sequence

import asyncpg

from forebay.projections.database import Connection
from forebay.projections.merging import equal_on
from forebay.projections.sql import statements
from forebay.schemas.errors import LoadError

_SQL = statements("writing")


class References:
    def __init__(self, connection: Connection, table: str, keys: Sequence[asyncpg.Record]) -> None:
        self._connection = connection
        self._table = table
        self._keys = keys

    @classmethod
    async def to(cls, connection: Connection, table: str) -> "References":
        return cls(connection, table, await connection.fetch(_SQL["references"], table))

    def __bool__(self) -> bool:
        return bool(self._keys)

    async def key_among(self, names: Collection[str]) -> Sequence[str]:
        """A key by which rows can stay in place. Without references, none need to."""
        if not self._keys:
            return ()
        unique = [key for (key,) in await self._connection.fetch(_SQL["unique_keys"], self._table)]
        candidates = [*(each["referenced"] for each in self._keys), *unique]
        return next((key for key in candidates if set(key) <= set(names)), ())

    async def refuse_removal(self, leaving: str) -> None:
        """`leaving` is a condition on the table's rows `t`."""
        for each in self._keys:
            await self._refuse(each, leaving)

    async def refuse_absence(
        self, staged: str, key: Sequence[str], names: Collection[str], scope: str = "true"
    ) -> None:
        """Each row in scope that is referred to must be among the staged ones."""
        for each in self._keys:
            referenced = [name for name in each["referenced"] if name in names]
            stays = equal_on("t", "s", [*key, *referenced] if key else [])
            await self._refuse(
                each, f"{scope} AND NOT EXISTS (SELECT FROM {staged} AS s WHERE {stays})"
            )

    async def _refuse(self, reference: asyncpg.Record, leaving: str) -> None:
        refers = equal_on("r", "t", reference["columns"], reference["referenced"])
        if await self._connection.fetchval(
            f"SELECT EXISTS (SELECT FROM {self._table} AS t JOIN {reference['table']} AS r "
            f"ON {refers} WHERE {leaving})"
        ):
            raise LoadError(
                "rows_referenced",
                f"This would remove rows that {reference['table']} refers to. Keep those rows, or "
                "remove the references first.",
            )
