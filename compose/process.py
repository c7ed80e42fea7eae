"""Setting up a long-running process: its log, its allocator, its event loop and its signals."""

import asyncio
import ctypes
import gc
import logging
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import structlog
import uvloop

from forebay.schemas.settings import MIB, Settings

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_REPEAT_SECONDS = 10


def run_until_signalled(work: Coroutine[Any, Any, T], settings: Settings) -> T | None:
    _configure_logging(settings)
    _reuse_large_buffers()
    sys.meta_path.insert(0, _NoPandas())
    gc.freeze()  # what the imports made never needs collecting
    gc.set_threshold(20_000)  # a file's sample alone would set off several collections
    sys.setswitchinterval(0.001)  # the event loop must not wait long behind a pipeline

    async def main() -> T | None:
        task = asyncio.create_task(work)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            return await task
        return None

    return uvloop.run(main())


class _NoPandas:
    """Where pandas is installed, pyarrow would import it for nothing, during the first load."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


class _Repeats(logging.Filter):
    """While Kafka is away, aiokafka says so many times a second."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        origin = (record.pathname, record.lineno)
        if record.created - self._last.get(origin, 0) < _REPEAT_SECONDS:
            return False
        self._last[origin] = record.created
        return True


def _configure_logging(settings: Settings) -> None:
    """JSON lines on stderr, or plain ones on a terminal."""
    stamp: list[Any] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso")]
    render: list[Any] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[*stamp, *render],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    # The libraries stay at WARNING whatever the setting: below it, Faust logs whole records.
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*stamp, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    handler.addFilter(_Repeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("aiokafka.conn").setLevel(logging.ERROR)  # it warns on every SASL login


def _reuse_large_buffers() -> None:
    """glibc hands each freed chunk back to the kernel. Faulting it in again doubles its cost."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 16 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 64 * MIB)
