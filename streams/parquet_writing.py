"""A Parquet file as a stream of bytes, for exports and for the client."""

import io
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet


def written(schema: pa.Schema, groups: Iterable[pa.Table | pa.RecordBatch]) -> Iterator[bytes]:
    """Only one row group is held at a time. The writer counts its offsets by itself."""
    sink = io.BytesIO()
    with pyarrow.parquet.ParquetWriter(sink, schema, compression="zstd") as writer:
        for group in groups:
            writer.write(group)
            yield sink.getvalue()
            sink.truncate(sink.seek(0))
    yield sink.getvalue()
