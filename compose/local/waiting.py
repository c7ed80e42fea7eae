"""Waiting, and the signals that cut it short."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def wait_until(condition: Callable[[], object], *, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def interruptible() -> AbstractContextManager[None]:
    """Treat SIGTERM and SIGHUP like Ctrl-C, so that clean-up code runs."""
    return _on_stop_signal(signal.default_int_handler)


def uninterrupted() -> AbstractContextManager[None]:
    """Let a clean-up finish in spite of a second Ctrl-C."""
    return _on_stop_signal(lambda _number, _frame: None)


@contextmanager
def _on_stop_signal(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in _STOP_SIGNALS:
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                previous[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, earlier_handler in previous.items():
            signal.signal(number, earlier_handler)
