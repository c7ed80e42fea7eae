"""One long-running program of the stack.

No pid is stored. Each part carries a mark on its command line that names its data folder, and is
found by it. So a recycled pid is never taken for a part, and a part is found even if the command
that launched it was killed a moment later.
"""

import hashlib
import os
import signal
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import psutil

from forebay.compose.local import processes
from forebay.compose.local.processes import Command, CommandLines
from forebay.compose.local.state import State
from forebay.compose.local.waiting import wait_until
from forebay.schemas.errors import ForebayError
from forebay.schemas.settings import MIB

_LOG_BYTES = 10 * MIB
# Long enough for crash recovery after a large load.
_READY_SECONDS = 300


class Part(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    port_names: ClassVar[tuple[str, ...]] = ()
    stop_signal: ClassVar[signal.Signals] = signal.SIGTERM
    stop_seconds: ClassVar[float] = 30

    def __init__(self, data_folder: Path, cache_folder: Path) -> None:
        self.data_folder = data_folder
        self.cache_folder = cache_folder
        self.log = data_folder / "logs" / f"{self.name}.log"
        self.tag = f"forebay-{self.name}-{_folder_id(data_folder)}"
        self._child: subprocess.Popen[bytes] | None = None

    @property
    @abstractmethod
    def mark(self) -> str:
        """The argument, harmless to the program, that carries the tag."""

    @abstractmethod
    def launch(self, state: State) -> None:
        """Start the program, first fetching it and making its files if need be. Do not wait."""

    @abstractmethod
    def is_ready(self, state: State) -> bool: ...

    def find(self, among: CommandLines | None = None) -> psutil.Process | None:
        lines = among or processes.command_lines()
        marked = {process.pid: process for process, words in lines.items() if self.mark in words}
        for process in marked.values():
            with suppress(psutil.NoSuchProcess):
                if process.ppid() not in marked:  # a fresh fork has its parent's command line
                    return process
        return None

    def is_alive(self) -> bool:
        # A command line reads as empty during exec, and Java's launcher may exec itself.
        return (self._child is not None and self._child.poll() is None) or bool(self.find())

    def stop(self) -> None:
        wait_until(lambda: self.find() or not self.is_alive(), seconds=5)
        if process := self.find():
            processes.end([process], self.stop_signal, patience=self.stop_seconds)

    def last_words(self) -> str:
        """The end of the log, for an error message."""
        return log_tail(self.log)

    def _listens(self, port: int) -> bool:
        """Whether this very part holds the port: another stack may have taken it first."""
        process = self.find()
        return process is not None and processes.listens(process, port)

    def _spawn(self, command: Command, **options: Any) -> None:
        self.log.parent.mkdir(mode=0o700, exist_ok=True)
        if self.log.exists() and self.log.stat().st_size > _LOG_BYTES:
            self.log.replace(self.log.with_suffix(".log.old"))
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        # A caller that lives on must not collect zombies.
        threading.Thread(target=self._child.wait, daemon=True).start()


class PartDiedError(ForebayError):
    def __init__(self, part: Part, what_happened: str) -> None:
        super().__init__("stack_part_died", f"{part.title} {what_happened}{part.last_words()}")
        self.part = part


def wait_until_ready(parts: Sequence[Part], state: State) -> None:
    waiting = list(parts)

    def all_ready() -> bool:
        waiting[:] = [part for part in waiting if not part.is_ready(state)]
        for part in parts:
            if not part.is_alive():
                raise PartDiedError(part, "ended while starting.")
        return not waiting

    if not wait_until(all_ready, seconds=_READY_SECONDS):
        raise ForebayError(
            "stack_not_ready",
            f"{waiting[0].title} was not ready after {_READY_SECONDS} s. Run `forebay down`, "
            f"then `forebay up`.{waiting[0].last_words()}",
        )


def log_tail(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 4000))
            lines = file.read().decode(errors="replace").splitlines()
    except FileNotFoundError:
        return ""
    return "\n  ".join([f"\nThe end of {log}:", *lines[-15:]]) if lines else ""


def _folder_id(folder: Path) -> str:
    # A host sees its containers' processes, whose folders may have the same path as its own.
    pid_namespace = Path("/proc/self/ns/pid")
    namespace = pid_namespace.stat().st_ino if pid_namespace.exists() else 0
    return hashlib.sha256(os.fsencode(f"{namespace}:{folder}")).hexdigest()[:12]
