"""What makes undoing a recent load cheap: the pages that it added, or the rows that it changed.

Neither is in the log, and either may be missing. A scan or a refold then does the work.
"""

import hashlib
from collections.abc import Sequence

from forebay.projections.database import Connection
from forebay.projections.merging import ORIGIN, Merge, count, equal_on, unaccounted
from forebay.projections.references import References
from forebay.projections.sql import statements
from forebay.schemas.dataset import Dataset
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote

_SQL = statements("footprints")
# PostgreSQL extends a table by up to 64 pages ahead of need, which the next load then fills.
_SPARE_PAGES = 65


def written_by(loads: Sequence[Execution], side: str = "t") -> str:
    numbers = ", ".join(str(load.number) for load in loads)
    return f"{side}.{LOAD_COLUMN} IN ({numbers})" if loads else "false"


def _on_pages(first: int, last: int) -> str:
    return f"ctid >= '({max(first - _SPARE_PAGES, 0)},0)' AND ctid < '({last},0)'"


async def rows_of(connection: Connection, table: str, loads: Sequence[Execution]) -> str:
    """A condition for the rows of loads that follow one another. It may name their pages."""
    if not loads:
        return "false"
    chosen = f"{LOAD_COLUMN} BETWEEN {loads[0].number} AND {loads[-1].number}"
    if pages := await connection.fetchrow(_SQL["span"], [each.id for each in loads]):
        near = f"{chosen} AND {_on_pages(*pages)}"
        found = await connection.fetchval(f"SELECT count(*) FROM {table} WHERE {near}")
        if found == sum(each.rows.good for each in loads):
            return near
    return chosen


class Footprints:
    def __init__(self, connection: Connection, dataset: Dataset) -> None:
        self._connection = connection
        self._dataset = dataset
        self._table = dataset.table
        self._images, self._image_rows = "", 0

    async def pages(self) -> int:
        return int(await self._connection.fetchval(_SQL["pages"], self._table))

    async def keep_pages(self, execution: str, first_page: int) -> None:
        await self._connection.execute(_SQL["keep_pages"], self._table, execution, first_page)

    async def delete(self, loads: Sequence[Execution], references: References) -> Rows:
        """The rows that carry these loads' numbers."""
        if not loads:
            return Rows()
        connection, chosen = self._connection, written_by(loads)
        await references.refuse_removal(chosen)
        delete, deleted = f"DELETE FROM {self._table} AS t WHERE {chosen}", 0
        most = sum(load.rows.good for load in loads)
        spans = await connection.fetch(_SQL["take_pages"], [load.id for load in loads])
        if len(spans) == len(loads):
            within = _on_pages(min(span[0] for span in spans), max(span[1] for span in spans))
            deleted = await count(connection, f"{delete} AND {within}")
        if deleted < most:
            deleted += await count(connection, delete)
        if deleted < most and await connection.fetchval(
            f"SELECT EXISTS (SELECT FROM {self._table} AS t WHERE {chosen})"
        ):
            raise unaccounted(self._table)
        return Rows(deleted=deleted)

    async def clear_images(self, columns: Sequence[tuple[str, str]]) -> str:
        """An empty table for them. It outlasts the load, as a DROP would wait for any backup."""
        self._images = self._name(columns)
        kept = await self._connection.fetchrow(_SQL["images"], self._dataset.name)
        if kept and kept["relation"] == self._images:
            await self._connection.execute(f"DELETE FROM {self._images}")
            return self._images
        declared = ", ".join(f"{quote(name)} {kind}" for name, kind in columns)
        await self._connection.execute(
            (f"DROP TABLE {kept['relation']}; " if kept else "")
            + f"CREATE UNLOGGED TABLE {self._images} "
            f"({declared}, {LOAD_COLUMN} integer, {LINE_COLUMN} bigint)"
        )
        return self._images

    async def keep_images(self, execution: str | None, rows: int) -> None:
        row = (self._dataset.name, execution, self._images, rows)
        await self._connection.execute(_SQL["set_images"], *row)

    async def forget_images(self) -> None:
        kept = await self._connection.fetchrow(_SQL["images"], self._dataset.name)
        if kept and kept["execution"]:
            self._images = kept["relation"]
            await self._connection.execute(f"DELETE FROM {self._images}")
            await self.keep_images(None, 0)

    async def has_images(self, upsert: Execution) -> bool:
        """A crash of PostgreSQL empties an unlogged table, so they are counted."""
        assert self._dataset.definition is not None
        self._images = self._name(self._dataset.columns(self._dataset.definition))
        kept = await self._connection.fetchrow(_SQL["images"], self._dataset.name)
        if kept is None or (kept["execution"], kept["relation"]) != (upsert.id, self._images):
            return False
        self._image_rows = await self._connection.fetchval(f"SELECT count(*) FROM {self._images}")
        return bool(kept["rows"] == self._image_rows)

    async def restore_images(self, references: References) -> Rows:
        """After `has_images`."""
        assert self._dataset.definition is not None
        connection, images, key = self._connection, self._images, self._dataset.key
        names = [field.name for field in self._dataset.definition.schema.fields]
        before = f"s.{LOAD_COLUMN} IS NOT NULL"
        merge = Merge(
            connection,
            self._table,
            images,
            names,
            key,
            [*names, *ORIGIN],
            among=before,
            fixed=self._dataset.fixed_columns,
        )
        await merge.analyse()
        await connection.execute(_SQL["by_lookup"], self._table, self._image_rows)
        touched = f"EXISTS (SELECT FROM {images} AS s WHERE {equal_on('t', 's', key)}"
        await references.refuse_absence(
            f"(SELECT * FROM {images} AS s WHERE {before})", key, names, f"{touched})"
        )
        new = f"DELETE FROM {self._table} AS t WHERE {touched} AND NOT {before})"
        rows = Rows(deleted=await count(connection, new)) + await merge.write(search=False)
        await connection.execute(_SQL["by_any_join"])
        return rows

    def _name(self, columns: Sequence[tuple[str, str]]) -> str:
        named = repr((self._dataset.name, list(columns))).encode()
        return f"before_{hashlib.sha256(named).hexdigest()[:24]}"
