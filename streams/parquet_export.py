"""PostgreSQL's CSV as Parquet, a row group at a time."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.csv

from forebay.schemas.settings import MIB
from forebay.schemas.table_schema import Field
from forebay.streams.parquet_writing import written
from forebay.streams.reading.dialect import Dialect
from forebay.streams.reading.records import split_records

_GROUP_BYTES = 16 * MIB
_MAX_DECIMAL_DIGITS = 38
_TYPES = {
    "bigint": pa.int64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


def to_parquet(
    fields: Sequence[Field], decimals: Mapping[str, tuple[int, int]], pieces: Iterator[bytes]
) -> Iterator[bytes]:
    """A number too long for a decimal stays text, as JSON and durations do."""

    def type_of(field: Field) -> pa.DataType:
        if field.name in decimals and sum(decimals[field.name]) <= _MAX_DECIMAL_DIGITS:
            return pa.decimal128(_MAX_DECIMAL_DIGITS, decimals[field.name][1])
        return _TYPES.get(field.column_type, pa.string())

    schema = pa.schema([(field.name, type_of(field)) for field in fields])
    groups = enumerate(_whole_rows(pieces))
    return written(schema, (_parse(rows, schema, has_header=not at) for at, rows in groups))


def _whole_rows(pieces: Iterator[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        held += piece
        if len(held) >= _GROUP_BYTES and (
            end := int(split_records(data := bytes(held), Dialect(","), False).bounds[-1])
        ):
            yield data[:end]
            del held[:end]
    if held:
        yield bytes(held)


def _parse(rows: bytes, schema: pa.Schema, has_header: bool) -> pa.Table:
    instants = {field.name: pa.int64() for field in schema if field.type == _TYPES["timestamptz"]}
    return pyarrow.csv.read_csv(
        pa.py_buffer(rows),
        pyarrow.csv.ReadOptions(
            column_names=schema.names,
            skip_rows_after_names=has_header,
            use_threads=False,
            block_size=len(rows) + 1,
        ),
        # In a table of one column, an empty line is a null.
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types={field.name: field.type for field in schema} | instants,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    ).cast(schema)
