"""A load's progress on a terminal: compression, upload, validation and load."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from forebay.api.client.client import Client
from forebay.api.client.sending import Progress
from forebay.schemas.errors import ForebayError
from forebay.schemas.names import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_LOOK_SECONDS = 0.25


@contextmanager
def shown(client: Client, filename: str) -> Iterator[Callable[[Progress], object] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.live import Live

    latest, ended = [Progress()], threading.Event()

    def look_while_sending() -> None:
        """Rows are validated while the file still arrives."""
        while not ended.wait(_LOOK_SECONDS):
            progress = latest[0]
            if progress.execution_id and not progress.is_sent:
                with suppress(ForebayError, RuntimeError):  # the client may have been closed
                    execution = client.execution(progress.execution_id)
                    progress.execution = progress.execution if progress.is_sent else execution

    threading.Thread(target=look_while_sending, daemon=True).start()
    try:
        with Live(
            get_renderable=lambda: _table(filename, latest[0]),
            console=Console(stderr=True),
            transient=True,
        ):
            yield lambda progress: latest.__setitem__(0, progress)
    finally:
        ended.set()


def _table(filename: str, progress: Progress) -> "RenderableType":
    from rich.filesize import decimal
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    execution, table = progress.execution, Table.grid(padding=(0, 2))
    # What the bytes will come to, judging by those so far.
    whole = progress.size and progress.size * progress.packed // max(progress.read, 1)
    whole = progress.packed if progress.is_sent else whole

    def row(stage: str, done: int, total: int | None, words: str) -> None:
        name = Text("" if table.row_count else printable(filename))
        table.add_row(name, stage, ProgressBar(total or None, done, width=24), Text(words))

    if progress.compressing:
        squeezed = f"{decimal(progress.read)} to {decimal(progress.packed)}"
        row("compressing", progress.read, progress.size, squeezed)
    row("uploading", progress.sent, whole, decimal(progress.sent))
    if execution:
        rows, step = execution.rows, execution.steps.load
        row(
            "validating",
            execution.bytes_read,
            whole,
            f"{rows.read:,} rows, {rows.rejected:,} rejected",
        )
        done = execution.bytes_read * (step in ("loading", "loaded"))
        row("loading", done, whole, f"{rows.good:,} rows" if done else step.replace("_", " "))
    return table
