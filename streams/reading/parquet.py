"""Parquet. Each value becomes text that spells it exactly, and is judged like any other."""

from collections.abc import Iterator
from typing import IO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from forebay.schemas.columns import keep_only, to_mask
from forebay.schemas.errors import FileError
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import MIB
from forebay.streams.reading.batch import Batch, rows_per_batch
from forebay.streams.reading.cells import CellOrigin, as_csv
from forebay.streams.reading.context import Context

_JSON = msgspec.json.Encoder(decimal_format="number")
_BATCH_BYTES = 4 * MIB


def read_parquet(file: IO[bytes], context: Context) -> Iterator[Batch]:
    try:
        # Without these two, a whole row group would be held in memory.
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=64 << 10, pre_buffer=False)
        schema, metadata = parquet.schema_arrow, parquet.metadata
        context.check_columns(len(schema))
        size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
        rows = min(rows_per_batch(len(schema)), _BATCH_BYTES * metadata.num_rows // (size + 1) + 1)
        yield _batch(pa.RecordBatch.from_pylist([], schema), context)
        for typed in parquet.iter_batches(rows, use_threads=False):
            yield _batch(typed, context)
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise FileError("invalid_parquet", f"The file cannot be read as Parquet: {error}") from None


def _batch(typed: pa.RecordBatch, context: Context) -> Batch:
    columns = [_as_text(column) for column in typed.columns]
    records = np.arange(len(typed))
    batch = Batch(
        source=context.source(ReadOptions(format="parquet")),
        header=tuple(typed.schema.names),
        heading=as_csv(typed.schema.names),
        columns=columns,
        lines=context.line + records,
        records=records,
        origin=CellOrigin(columns, context.offset + 1),
        nested=frozenset(
            n for n, kind in enumerate(typed.schema.types) if pa.types.is_nested(kind)
        ),
        native=frozenset(
            n for n, kind in enumerate(typed.schema.types) if "string" not in str(kind)
        ),
        point_likely=True,
    )
    context.line += len(typed)
    context.offset += len(typed)
    return batch


def _as_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _as_text(column.dictionary).take(column.indices)
    if pa.types.is_nested(kind):
        values = column.to_pylist(maps_as_pydicts="strict")
        return pa.array([None if v is None else _JSON.encode(v) for v in values], pa.string())
    if pa.types.is_duration(kind):
        return pc.binary_join_element_wise(column.cast(pa.string()), kind.unit, " ")
    if pa.types.is_timestamp(kind) and kind.tz:
        local = column.view(pa.timestamp(kind.unit)).cast(pa.string())
        return pc.binary_join_element_wise(local, "Z", "")
    if isinstance(kind, pa.UuidType):
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return _as_text(column.storage)
    if "binary" in str(kind):  # as PostgreSQL writes a bytea
        return pa.array(
            [(value and f"\\x{value.hex()}") or None for value in column.to_pylist()], pa.string()
        )
    text = column.cast(pa.string())
    if "string" in str(kind):
        text.validate(full=True)
        return keep_only(text, ~to_mask(pc.equal(text, "")))
    return text
