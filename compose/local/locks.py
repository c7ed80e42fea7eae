"""Locks among commands. The system frees them when their holder dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forebay.compose.local.progress import say


@contextmanager
def exclusive(lock_file: Path, *, holder_is: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        say(f"Waiting for another command that is {holder_is}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def filling_cache(cache: Path) -> Iterator[None]:
    umask = os.umask(0o022)  # root runs PostgreSQL as another user, who must read the cache
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with exclusive(cache / "cache.lock", holder_is=f"downloading into {cache}"):
            yield
    finally:
        os.umask(umask)
