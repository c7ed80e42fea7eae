"""An Arrow stream as a Parquet file, made piece by piece."""

import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

_GROUP_ROWS = 100_000


class _Drain(io.RawIOBase):
    def __init__(self) -> None:
        self.pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self.pieces = self.pieces, []
        return b"".join(pieces)


def as_parquet(source: object) -> Iterator[bytes]:
    reader, drain = pa.RecordBatchReader.from_stream(source), _Drain()
    # pandas hands over the row labels of a filtered frame as one more column.
    names = [name for name in reader.schema.names if not name.startswith("__index_level_")]
    kept = [number for number, name in enumerate(reader.schema.names) if name in names]
    schema = pa.schema([_plain(reader.schema.field(number)) for number in kept])
    with pq.ParquetWriter(drain, schema) as writer:
        for batch in reader:
            for start in range(0, len(batch), _GROUP_ROWS):
                writer.write_batch(batch.slice(start, _GROUP_ROWS).select(kept).cast(schema))
                yield drain.take()
    yield drain.take()


def _plain(field: pa.Field) -> pa.Field:
    """Polars gives text as views, which not every Parquet writer takes."""
    if pa.types.is_dictionary(field.type) or pa.types.is_string_view(field.type):
        values = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        return field.with_type(pa.large_string() if pa.types.is_string_view(values) else values)
    return field
