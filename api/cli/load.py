"""`forebay load`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import click

from forebay.api.cli.common import EXIT_FAILED, FILE, Connect, json_option, print_json, read_options
from forebay.api.cli.report import printable, reject_lines, summary
from forebay.api.client import Client
from forebay.schemas.execution import Execution, Mode
from forebay.schemas.names import check_dataset_name, dataset_name_of
from forebay.schemas.settings import MIB

_SHOWN_REJECTS = 5
_POLL_SECONDS = 0.25

# Reports a stage, and how many of the file's bytes it has got through.
Advance = Callable[[str, int], None]


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--dataset", "-d", help="Where the rows go. By default, the file's name.")
@click.option("--mode", type=click.Choice(get_args(Mode)), help="How the rows are written.")
@click.option("--infer/--no-infer", default=None, help="Whether a new dataset's columns get types.")
@json_option
@read_options
@click.pass_obj
def load(
    connect: Connect, /, files: tuple[Path, ...], dataset: str | None, as_json: bool, **query: Any
) -> None:
    """Upload files, wait for them to load, and print the results."""
    names = [check_dataset_name(dataset or dataset_name_of(file.name)) for file in files]
    failed = False
    with connect(may_start=True) as client:
        click.echo(f"Server: {client.url}", err=True)
        for file, name in zip(files, names, strict=True):
            execution = _load_one(client, file, name, query)
            if execution.created_dataset:
                click.echo(f"Created the dataset {name}.", err=True)
            for warning in execution.warnings:
                click.echo(f"Warning: {printable(warning)}", err=True)
            if as_json:
                print_json(execution)
            else:
                _report(client, execution)
            failed |= execution.status == "failed"
    if failed:
        sys.exit(EXIT_FAILED)


def _load_one(client: Client, file: Path, dataset: str, query: dict[str, Any]) -> Execution:
    size = file.stat().st_size if file.is_file() else None  # a pipe has none
    filename = printable(file.name)
    with _progress(filename, size) as advance:
        asked = {**query, "filename": filename, "wait": _POLL_SECONDS}
        execution = client.post_file(dataset, _pieces(file, advance), size, asked)
        while execution.status == "running":
            advance("loading" if execution.attempt else "waiting", execution.bytes_read)
            execution = client.follow(execution, _POLL_SECONDS)
    return execution


def _pieces(file: Path, advance: Advance) -> Iterator[bytes]:
    sent = 0
    with file.open("rb") as opened:
        while piece := opened.read(MIB):
            yield piece
            advance("uploading", sent := sent + len(piece))


@contextmanager
def _progress(filename: str, size: int | None) -> Iterator[Advance]:
    if not sys.stderr.isatty():
        yield lambda stage, done: None
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.fields[file]}  {task.description:<9}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
    ) as bar:
        # Never "finished", which would stop the clock between the stages.
        task = bar.add_task("uploading", total=size and size + 1, file=filename)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)


def _report(client: Client, execution: Execution) -> None:
    click.echo(summary(execution))
    if execution.rows.rejected:
        first = islice(client.rejects(execution.id, _SHOWN_REJECTS), _SHOWN_REJECTS)
        for line in reject_lines(first, indent="  "):
            click.echo(line)
        click.echo(f"Get them with `forebay rejects {execution.id}`.")
