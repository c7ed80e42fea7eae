"""Progress, on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def say(message: str) -> None:
    # After SIGHUP the terminal is gone, and the stack must still be stopped.
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield the function that counts one more step as done."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    say(title)
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total)

        def advance() -> None:
            bar.advance(task)
            done = int(bar.tasks[0].completed)
            if not console.is_terminal and (done % 10 == 0 or done == total):
                say(f"  {done} of {total}")

        yield advance
