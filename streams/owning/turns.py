"""One piece of work at a time writes a dataset's table, in the order in which they asked."""

import asyncio


class Turns:
    def __init__(self) -> None:
        self._queue: dict[object, asyncio.Event] = {}
        # Set while someone is waiting, so that an unfinished upload can step aside.
        self.wanted = asyncio.Event()

    @property
    def idle(self) -> bool:
        return not self._queue

    def join(self, claimant: object) -> None:
        self._queue.setdefault(claimant, asyncio.Event())
        self._update()

    def leave(self, claimant: object) -> None:
        self._queue.pop(claimant, None)
        self._update()

    def holds(self, claimant: object) -> bool:
        return next(iter(self._queue), None) is claimant

    async def wait(self, claimant: object) -> None:
        self.join(claimant)
        await self._queue[claimant].wait()

    def _update(self) -> None:
        if self._queue:
            next(iter(self._queue.values())).set()
        if len(self._queue) > 1:
            self.wanted.set()
        else:
            self.wanted.clear()
