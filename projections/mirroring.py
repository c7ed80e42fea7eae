"""A fold in a temporary table, and making a dataset's table agree with it.

Only the rows that differ are written, so references to the others hold, and their triggers rest.
"""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from forebay.projections.footprints import written_by
from forebay.projections.merging import ORIGIN, Merge, equal_on, unaccounted
from forebay.projections.references import References
from forebay.projections.staging import STAGED, Stage
from forebay.projections.tables import with_key_alone
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.names import LOAD_COLUMN, quote_all

_FOLDED, _TOUCHED, _SPARE = "pg_temp.folded", "pg_temp.touched", "pg_temp.spare"
_FEW_ROWS = 1000
# Passing over so many old versions of rows costs about as much as copying one.
_VERSIONS_PER_COPY = 20


class Mirror:
    def __init__(self, stage: Stage, dataset: Dataset, definition: Definition) -> None:
        self._stage = stage
        self._connection = stage.connection
        self._table = dataset.table
        self._key = definition.schema.key
        self._columns = dataset.columns(definition)
        self._names = [name for name, _ in self._columns]
        self._rows = self._analysed = self._updating_loads = self._waste = 0
        # The dataset, as if the temporary table were its own.
        self.draft = replace(
            dataset, table=_FOLDED, has_table=True, definition=with_key_alone(definition)
        )

    async def open(self) -> None:
        key = quote_all(self._key)
        await self._stage.clear(_FOLDED, self._columns, key and f", PRIMARY KEY ({key})")
        if key:
            await self._connection.execute(
                f"CREATE TEMP TABLE {_TOUCHED} ON COMMIT DROP AS SELECT {key} FROM {_FOLDED}"
            )

    async def tend(self, written: Rows) -> None:
        """After each load, so that a fold of thousands stays linear.

        Nothing analyses or vacuums within a transaction, and each look at a key walks all of its
        old versions.
        """
        self._rows += written.inserted
        self._updating_loads += written.updated > 0
        self._waste += written.updated * self._updating_loads
        if self._waste > _VERSIONS_PER_COPY * (self._rows + _FEW_ROWS):
            await self._stage.clear(_SPARE, self._columns)
            await self._connection.execute(
                f"INSERT INTO {_SPARE} TABLE {_FOLDED}; TRUNCATE {_FOLDED}; "
                f"INSERT INTO {_FOLDED} TABLE {_SPARE}"
            )
            self._waste = self._updating_loads = self._analysed = 0
        if self._key and self._rows > 2 * self._analysed + _FEW_ROWS:
            await self._connection.execute(f"ANALYZE {_FOLDED} ({quote_all(self._key)})")
            self._analysed = self._rows

    async def touch_staged(self) -> None:
        """Bring the keys of the load that was staged last into the scope."""
        await self._touch(STAGED)

    async def narrow(self, gone: Sequence[Execution]) -> str:
        """Keep to the touched keys and the rows of these loads. Returns that as a condition."""
        if not self._key:
            return written_by(gone)
        await self._touch(f"{self._table} AS t WHERE {written_by(gone)}")
        touched = f"EXISTS (SELECT FROM {_TOUCHED} AS k WHERE {equal_on('t', 'k', self._key)})"
        await self._connection.execute(
            f"ANALYZE {_TOUCHED}; ANALYZE {_FOLDED} ({quote_all(self._key)}); "
            f"DELETE FROM {_FOLDED} AS t WHERE NOT {touched}"
        )
        return touched

    async def differences(self) -> Rows:
        merge = self._merge(self._key or ORIGIN, "true")
        await merge.analyse()
        return await merge.differences()

    async def apply(
        self, references: References, scope: str = "true", new: int = 0, max_refused: int = 0
    ) -> Rows:
        """Refused rows of the load numbered `new` are searched for, to be rejected."""
        key = self._key or await references.key_among(self._names) or ORIGIN
        merge = dataclasses.replace(self._merge(key, scope), max_refused=max_refused)
        await merge.analyse()
        if key not in (self._key, ORIGIN):
            await merge.refuse_repeats()
        await references.refuse_absence(_FOLDED, key, self._names, scope)
        rows = await merge.delete_doubles() if scope == "true" else Rows()
        rows += await merge.delete_absent()
        # With a primary key, any row that a staged one matches is in scope.
        writing = dataclasses.replace(merge, scope="true") if self._key else merge
        others = dataclasses.replace(writing, among=f"s.{LOAD_COLUMN} <> {new:d}")
        rows += await others.write(search=False)
        if new:
            rows += await dataclasses.replace(writing, among=f"s.{LOAD_COLUMN} = {new:d}").write()
        if self._key and await merge.may_drop_rows():
            left = await merge.differences()
            if left.inserted or left.deleted:
                raise unaccounted(self._table)
        return rows

    def _merge(self, key: Sequence[str], scope: str) -> Merge:
        changing = [*self._names, *ORIGIN]
        return Merge(
            self._connection,
            self._table,
            _FOLDED,
            self._names,
            key,
            changing,
            scope=scope,
            fixed=self.draft.fixed_columns,
        )

    async def _touch(self, rows: str) -> None:
        if self._key:
            key = quote_all(self._key)
            await self._connection.execute(f"INSERT INTO {_TOUCHED} SELECT {key} FROM {rows}")
