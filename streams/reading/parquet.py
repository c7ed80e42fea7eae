"""Parquet. Each value becomes text that spells it exactly, and is judged like any other."""

from collections.abc import Iterator
from itertools import chain
from typing import IO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from forebay.schemas.columns import empty_as_null
from forebay.schemas.errors import FileError
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import MIB
from forebay.streams.reading.batch import Batch, rows_per_batch
from forebay.streams.reading.cells import CellOrigin, as_csv
from forebay.streams.reading.context import Context, excerpt

_JSON = msgspec.json.Encoder(decimal_format="number")
_BATCH_BYTES = 4 * MIB
_DECIMAL_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def read_parquet(file: IO[bytes], context: Context) -> Iterator[Batch]:
    try:
        # Without these two, a whole row group would be held in memory.
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=64 << 10, pre_buffer=False)
        schema, metadata = parquet.schema_arrow, parquet.metadata
        context.check_columns(len(schema))
        size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
        rows = min(rows_per_batch(len(schema)), _BATCH_BYTES * metadata.num_rows // (size + 1) + 1)
        _refuse_periods(schema)
        ranges, done = _named_ranges(schema, metadata.num_rows), 0
        empty = pa.RecordBatch.from_pylist([], schema)
        for typed in chain([empty], parquet.iter_batches(rows, use_threads=False)):
            for name, numbers in ranges.items():
                typed = typed.append_column(
                    name, pa.array(numbers[done : done + len(typed)], pa.int64())
                )
            done += len(typed)
            yield _batch(typed, context)
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise FileError("invalid_parquet", f"The file cannot be read as Parquet: {error}") from None


def _named_ranges(schema: pa.Schema, rows: int) -> dict[str, range]:
    """pandas keeps an index of evenly spaced numbers in the metadata alone."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index["name"] is not None
    }
    # A tool that has filtered the rows since may have left the metadata as it was.
    return {n: each for n, each in ranges.items() if len(each) == rows and n not in schema.names}


def _refuse_periods(schema: pa.Schema) -> None:
    for field in schema:
        kind = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
        if (kind or getattr(field.type, "extension_name", "")) == "pandas.period":
            raise FileError(
                "invalid_parquet",
                f"The column {excerpt(field.name)} holds pandas periods, which are stored as bare "
                "counts. Convert it with `.dt.to_timestamp()` or `.astype(str)`.",
            )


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
        return _as_duration(column)
    if pa.types.is_timestamp(kind) or pa.types.is_date32(kind):
        return _as_moment(column)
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
        return empty_as_null(text)
    return text


def _as_moment(column: pa.Array) -> pa.Array:
    kind = column.type
    if getattr(kind, "tz", None):
        local = column.view(pa.timestamp(kind.unit)).cast(pa.string())
        text = pc.binary_join_element_wise(local, "Z", "")
    else:
        text = column.cast(pa.string())
    # DuckDB and PostgreSQL write infinity as the largest count there is.
    counts = column.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    largest = 2 ** (kind.bit_width - 1) - 1
    for count, word in ((largest, "infinity"), (-largest, "-infinity")):
        if (is_endless := pc.equal(counts, count)).true_count:
            text = pc.if_else(is_endless, word, text)
    return text


def _as_duration(column: pa.Array) -> pa.Array:
    """In ISO 8601, as seconds."""
    counts, places = column.view(pa.int64()), _DECIMAL_PLACES[column.type.unit]
    digits = pc.ascii_lpad(pc.ascii_ltrim(counts.cast(pa.string()), "-"), places + 1, "0")
    seconds = pc.replace_substring_regex(digits, rf"(\d{{{places}}})$", r".\1", max_replacements=1)
    plain = pc.ascii_rtrim(pc.ascii_rtrim(seconds, "0"), ".")
    return pc.binary_join_element_wise(pc.if_else(pc.less(counts, 0), "-PT", "PT"), plain, "S", "")
