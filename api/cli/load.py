"""`forebay load`, `rerun`, `approve` and `terminate`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import click

from forebay.api.cli.common import (
    EXIT_FAILED,
    EXIT_WAITING,
    FILE,
    Connect,
    json_option,
    options_from,
    print_json,
)
from forebay.api.cli.report import reject_lines, summary
from forebay.api.client import Client
from forebay.api.contract import LoadQuery, RerunQuery, RunQuery
from forebay.schemas.definition import Thresholds
from forebay.schemas.execution import Execution, Status
from forebay.schemas.names import check_dataset_name, dataset_name_of, printable
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import MIB

_SHOWN_REJECTS = 5
_POLL_SECONDS = 0.25

# Reports a stage, and how many of the file's bytes it has got through.
Advance = Callable[[str, int], None]


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--dataset", "-d", help="Where the rows go. By default, the file's name.")
@click.option("--idempotency-key", help="Makes running this command again safe.")
@json_option
@options_from(RunQuery, LoadQuery, Thresholds, ReadOptions)
@click.pass_obj
def load(
    connect: Connect, /, files: tuple[Path, ...], dataset: str | None, as_json: bool, **query: Any
) -> None:
    """Upload files, wait for them to load, and print the results."""
    names = [check_dataset_name(dataset or dataset_name_of(file.name)) for file in files]
    key = query.pop("idempotency_key")
    with connect(may_start=True) as client:
        click.echo(f"Server: {client.url}", err=True)
        statuses = set()
        for number, (file, name) in enumerate(zip(files, names, strict=True)):
            own_key = key and (f"{key}/{number}" if number else key)
            execution = _load_one(client, file, name, query, own_key)
            _report(client, execution, as_json)
            statuses.add(execution.status)
    _exit(statuses)


@click.command()
@click.argument("execution")
@json_option
@options_from(RerunQuery, Thresholds, ReadOptions)
@click.pass_obj
def rerun(connect: Connect, /, execution: str, as_json: bool, **query: Any) -> None:
    """Load a stored file again, by the current definition. A live load gives way to it."""
    with connect() as client:
        again = client.wait(client.rerun(execution, **query))
        _report(client, again, as_json)
    _exit({again.status})


@click.command()
@click.argument("execution")
@click.option("--force", is_flag=True, help="Even though newer files have loaded since.")
@json_option
@click.pass_obj
def approve(connect: Connect, execution: str, force: bool, as_json: bool) -> None:
    """Let a waiting execution load."""
    with connect() as client:
        approved = client.wait(client.approve(execution, force=force))
        _report(client, approved, as_json)
    _exit({approved.status})


@click.command()
@click.argument("execution")
@json_option
@click.pass_obj
def terminate(connect: Connect, execution: str, as_json: bool) -> None:
    """Stop a running or waiting execution. The table stays as it was."""
    with connect() as client:
        terminated = client.terminate(execution)
    if as_json:
        print_json(terminated)
    else:
        click.echo(summary(terminated))


def _exit(statuses: set[Status]) -> None:
    if statuses & {"failed", "terminated"}:
        sys.exit(EXIT_FAILED)
    if "waiting" in statuses:
        sys.exit(EXIT_WAITING)


def _load_one(
    client: Client, file: Path, dataset: str, query: dict[str, Any], key: str | None
) -> Execution:
    size = file.stat().st_size if file.is_file() else None  # a pipe has none
    filename = printable(file.name)
    with _progress(filename, size) as advance:
        asked = {**query, "filename": filename, "wait": _POLL_SECONDS}
        execution = client.post_file(dataset, _pieces(file, advance), size, asked, key)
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


def _report(client: Client, execution: Execution, as_json: bool) -> None:
    if execution.created_dataset:
        click.echo(f"Created the dataset {execution.dataset}.", err=True)
    for warning in execution.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    if as_json:
        print_json(execution)
        return
    click.echo(summary(execution))
    if execution.rows.rejected:
        first = islice(client.rejects(execution.id, _SHOWN_REJECTS), _SHOWN_REJECTS)
        for line in reject_lines(first, indent="  "):
            click.echo(line)
        click.echo(f"Get them with `forebay rejects {execution.id}`.")
    if execution.status == "loaded":
        replaced = "".join(f"It replaced {other}. " for other in execution.undone)
        click.echo(f"{replaced}Undo this load with `forebay rollback {execution.id}`.")
    if execution.status in ("waiting", "validated"):
        lead = "Waiting" if execution.status == "waiting" else "It would wait"
        for hold in execution.holds:
            click.echo(printable(f"{lead}: {hold.message}"))
    if execution.status == "waiting":
        click.echo(f"Next: `forebay approve {execution.id}` or `forebay terminate {execution.id}`.")
