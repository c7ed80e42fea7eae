"""An Arrow stream as a Parquet file, made piece by piece."""

from collections.abc import Iterator

import pyarrow as pa

from forebay.schemas.errors import UsageError
from forebay.streams.parquet_writing import written

_GROUP_ROWS = 100_000


def as_parquet(source: object) -> Iterator[bytes]:
    try:
        yield from _written(pa.RecordBatchReader.from_stream(source))
    except pa.ArrowException as error:
        raise UsageError(
            "invalid_source",
            f"The data cannot be sent as Parquet: {error}. Convert such columns to text.",
        ) from error


def _written(reader: pa.RecordBatchReader) -> Iterator[bytes]:
    # pandas hands over the row labels of a filtered frame as one more column.
    kept = [
        n for n, name in enumerate(reader.schema.names) if not name.startswith("__index_level_")
    ]
    fields = (reader.schema.field(number) for number in kept)
    schema = pa.schema(map(_plain, fields), reader.schema.metadata)
    groups = (
        batch.slice(start, _GROUP_ROWS).select(kept).cast(schema)
        for batch in reader
        for start in range(0, len(batch), _GROUP_ROWS)
    )
    return written(schema, groups)


def _plain(field: pa.Field) -> pa.Field:
    """Polars gives text as views, which Parquet's writer does not take everywhere."""
    kind = field.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return field.with_type(pa.dictionary(pa.int32(), pa.string()))
    return field.with_type(pa.large_string()) if pa.types.is_string_view(kind) else field
