"""All that the client can load, as a stream of bytes."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, TypeAlias, cast

from forebay.api.client.records import as_json_lines
from forebay.schemas.errors import UsageError
from forebay.schemas.names import printable
from forebay.schemas.settings import MIB

_PIECE_BYTES = 4 * MIB
_PROBE_BYTES = 256 * 1024
# gzip, zip, zstd and xz. Of very regular data, even their output can be squeezed further.
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Loadable: TypeAlias = (
    str | os.PathLike[str] | bytes | IO[bytes] | IO[str] | ArrowStream | Iterable[Mapping[str, Any]]
)


class Source(NamedTuple):
    pieces: Iterator[bytes]
    filename: str | None = None
    size: int | None = None
    # The read options that are known, because the client has written the bytes.
    options: Mapping[str, str] = {}


def source_of(given: Loadable) -> Source:
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        size = path.stat().st_size  # a pipe has none
        return Source(_of_path(path), printable(path.name), size if path.is_file() else None)
    if isinstance(given, bytes | bytearray | memoryview):
        content = bytes(given)
        starts = range(0, len(content), _PIECE_BYTES)
        return Source((content[at : at + _PIECE_BYTES] for at in starts), size=len(content))
    if hasattr(given, "__arrow_c_stream__"):
        from forebay.api.client.arrow import as_parquet

        return Source(as_parquet(given))
    if hasattr(given, "read"):
        file, name = cast(IO[Any], given), getattr(given, "name", None)
        filename = printable(Path(name).name) if isinstance(name, str) and name[:1] != "<" else None
        if isinstance(file.read(0), str):
            pieces = (text.encode() for text in iter(partial(file.read, _PIECE_BYTES), ""))
            return Source(pieces, filename, options={"encoding": "utf-8"})
        return Source(iter(partial(file.read, _PIECE_BYTES), b""), filename)
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise UsageError(
            "invalid_source", "Give a path, bytes, a file, records or an Arrow stream."
        )
    return Source(as_json_lines(iter(given)), options={"format": "jsonl", "encoding": "utf-8"})


def compressed(pieces: Iterator[bytes]) -> tuple[bool, Iterator[bytes]]:
    """With zstd, unless a trial shows that they are compressed already. It says which."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    first = next(filter(None, pieces), b"")
    pieces, probe = chain([first], pieces), first[:_PROBE_BYTES]
    if probe.startswith(_PACKED) or len(zstd.compress(probe, 1)) > 0.8 * len(probe):
        return False, pieces

    def squeeze() -> Iterator[bytes]:
        compressor = zstd.ZstdCompressor(
            options={
                zstd.CompressionParameter.compression_level: 1,
                zstd.CompressionParameter.checksum_flag: 1,
            }
        )
        yield from map(compressor.compress, pieces)
        yield compressor.flush()

    return True, squeeze()


def _of_path(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, _PIECE_BYTES), b"")
