"""How many uploads and event streams one server has open."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from forebay.schemas.errors import BusyError


class Places:
    def __init__(self, what: str, in_all: int, per_sender: int) -> None:
        self._what = what
        self._in_all = in_all
        self._per_sender = per_sender
        self._taken: Counter[str] = Counter()

    def check(self, sender: str) -> None:
        if self._taken[sender] >= self._per_sender:
            raise too_many(self._what, self._per_sender)
        if self._taken.total() >= self._in_all:
            raise BusyError(
                "server_busy", f"The server has too many {self._what}. Try again shortly."
            )

    @contextmanager
    def taken_by(self, sender: str) -> Iterator[None]:
        self.check(sender)
        self._taken[sender] += 1
        try:
            yield
        finally:
            self._taken[sender] -= 1


def too_many(what: str, limit: int) -> BusyError:
    return BusyError("too_many_open", f"A sender can have {limit} {what} open. Let one end first.")
