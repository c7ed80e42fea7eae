"""Running a blocking pipeline on a thread, between an asynchronous source and its consumer."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import Executor, wait
from typing import Generic, TypeVar

T = TypeVar("T")

_AHEAD = 2
# NumPy and Arrow let go of the GIL hundreds of times for a small file, and each time that the loop
# takes it, both threads switch. So the loop stands still for a small file, but for no longer.
_STANDSTILL_SECONDS = 0.02


class Offloaded(Generic[T]):
    """`transform` works a little ahead of the consumer, and no further."""

    def __init__(
        self,
        transform: Callable[[Iterator[bytes]], Iterator[T]],
        source: AsyncGenerator[bytes],
        threads: Executor,
        *,
        is_small: bool = False,
    ) -> None:
        """A source that `is_small` is read whole before the work begins."""
        self._loop = asyncio.get_running_loop()
        self._source = source
        self._reading = self._read_ahead()
        self._outputs: asyncio.Queue[T | None] = asyncio.Queue()
        self._room = threading.Semaphore(_AHEAD)
        self._closed = False
        self._work = asyncio.ensure_future(self._hand_over(transform, threads, is_small))
        self._work.add_done_callback(lambda _: self._outputs.put_nowait(None))

    async def next(self) -> T | None:
        """None at the end. Raises what the transform or the source raised. Safe to cancel."""
        if (output := await self._outputs.get()) is None:
            self._outputs.put_nowait(None)
            self._work.result()
        self._room.release()
        return output

    async def close(self) -> None:
        """Returns once the thread has let go of all that it was given."""
        self._closed = True
        self._room.release()
        self._reading.cancel()
        await asyncio.gather(self._work, self._reading, return_exceptions=True)
        await self._source.aclose()

    async def _hand_over(
        self, transform: Callable[[Iterator[bytes]], Iterator[T]], threads: Executor, is_small: bool
    ) -> None:
        if is_small:
            pieces = []
            while (piece := await self._read()) is not None:
                pieces.append(piece)
            work = threads.submit(self._run, transform, iter(pieces))
            wait([work], _STANDSTILL_SECONDS)
        else:
            work = threads.submit(self._run, transform, iter(self._input, None))
        await asyncio.wrap_future(work)

    def _run(
        self, transform: Callable[[Iterator[bytes]], Iterator[T]], pieces: Iterator[bytes]
    ) -> None:
        for output in transform(pieces):
            self._loop.call_soon_threadsafe(self._outputs.put_nowait, output)
            self._room.acquire()
            if self._closed:
                return

    def _input(self) -> bytes | None:
        return asyncio.run_coroutine_threadsafe(self._read(), self._loop).result()

    async def _read(self) -> bytes | None:
        piece = await self._reading
        if self._closed:
            raise asyncio.CancelledError
        if piece is not None:
            self._reading = self._read_ahead()
        return piece

    def _read_ahead(self) -> asyncio.Future[bytes | None]:
        return asyncio.ensure_future(anext(self._source, None))
