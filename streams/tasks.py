"""Background tasks whose faults are never lost."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


class Tasks:
    """Tasks that are stopped together. The first fault among them, or in a `part`, is kept."""

    def __init__(self, fault: asyncio.Future[BaseException] | None = None) -> None:
        self._fault = fault or asyncio.get_running_loop().create_future()
        self._running: set[asyncio.Task[None]] = set()

    def part(self) -> "Tasks":
        return Tasks(self._fault)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def stop(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    @property
    def failed(self) -> bool:
        return self._fault.done()

    def report(self, fault: BaseException) -> None:
        if not self.failed:
            self._fault.set_result(fault)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as fault:
            self.report(fault)

    async def raise_first_fault(self) -> NoReturn:
        raise await asyncio.shield(self._fault)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (fault := task.exception()):
            self.report(fault)
