"""Running, finding and ending processes."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from forebay.compose.local.waiting import wait_until
from forebay.schemas.errors import ForebayError

Command = Sequence[str | Path]
CommandLines = dict[psutil.Process, list[str]]


def command_lines() -> CommandLines:
    """The live processes that this user may signal. Zombies have no command line."""
    user = os.geteuid()
    found = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if (words := process.cmdline()) and user in (0, process.uids().real):
                found[process] = words
    return found


def listens(process: psutil.Process, port: int) -> bool:
    with suppress(psutil.Error):
        return any(
            connection.status == psutil.CONN_LISTEN and connection.laddr[1:] == (port,)
            for connection in process.net_connections("tcp")
        )
    return False


def end(processes: Sequence[psutil.Process], first: signal.Signals, *, patience: float) -> None:
    """Send `first`, and SIGKILL to those that outlast it. psutil skips a recycled pid."""
    for number, seconds in ((first, patience), (signal.SIGKILL, 30)):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
                process.resume()
        if wait_until(lambda: all(map(has_ended, processes)), seconds=seconds):
            return
    pids = ", ".join(str(process.pid) for process in processes if not has_ended(process))
    raise ForebayError(
        "stack_not_stopped",
        f"Process {pids} outlasted SIGKILL. Check the disk, then run `forebay down` again.",
    )


def run_setup(name: str, command: Command, **options: Any) -> None:
    """Run a one-off program to its end. If interrupted, end its children too."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0, **options
    ) as process:
        try:
            output = process.communicate()[0].decode(errors="replace")
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
    if process.returncode:
        raise ForebayError("stack_setup_failed", f"{name} failed:\n{output.strip()}")


def has_ended(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads may still hold its ports and locks.
        zombie = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return zombie or not process.is_running()
    except psutil.NoSuchProcess:
        return True
