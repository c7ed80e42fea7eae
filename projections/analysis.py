"""Field analysis of a dataset's table, computed by PostgreSQL when it is asked for."""

from collections.abc import Sequence

import msgspec

from forebay.projections.database import Database, refusals
from forebay.projections.footprints import rows_of
from forebay.projections.rows import relation_of
from forebay.projections.sql import statements
from forebay.schemas.dataset import Dataset
from forebay.schemas.execution import Execution
from forebay.schemas.insight import Analysis, FieldAnalysis
from forebay.schemas.names import LOAD_COLUMN, quote
from forebay.schemas.table_schema import Field

_LENGTH = "length(value::text)"
# For each type whose values lie on a scale: a value's place on it.
_SCALES = dict.fromkeys(("integer", "year", "number"), "value::numeric") | dict.fromkeys(
    ("date", "time", "datetime", "duration"), "extract(epoch FROM value)"
)


async def analyse(
    database: Database,
    dataset: Dataset,
    fields: Sequence[Field],
    load: Execution | None,
    sample: int | None,
) -> Analysis:
    """With a `sample`, it looks only at some of the pages of a larger table."""
    size = load.rows.good if load else dataset.rows
    percent = 100 * sample / size if sample and size > 2 * sample else None
    table = relation_of(
        dataset, f"TABLESAMPLE SYSTEM ({percent}) REPEATABLE (0)" if percent else ""
    )
    chosen = "true" if load is None else f"{LOAD_COLUMN} = {load.number:d}"
    async with database.snapshot() as connection:
        with refusals():
            if load and not percent:
                chosen = await rows_of(connection, dataset.table, [load])
            rows = await connection.fetchval(f"SELECT count(*) FROM {table} WHERE {chosen}")
            analysed = []
            for field in fields:
                statement = statements(
                    "analysis",
                    table=table,
                    chosen=chosen,
                    column=quote(field.name),
                    scale=_SCALES.get(field.type, f"{_LENGTH}::numeric"),
                    bound="value" if field.type in _SCALES else _LENGTH,
                )["field"]
                facts = msgspec.json.decode(await connection.fetchval(statement))
                named = {"name": field.name, "type": field.type, **facts}
                analysed.append(msgspec.convert(named, FieldAnalysis))
    return Analysis(
        dataset=dataset.name,
        load_number=load.number if load else None,
        rows=rows,
        sampled=bool(percent),
        fields=analysed,
    )
