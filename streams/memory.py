"""Returning freed memory to the operating system."""

import ctypes

import pyarrow as pa

_LIBC = ctypes.CDLL(None)


def give_back() -> None:
    """Each thread keeps what it has freed. Taking it back costs about a tenth of a second."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
