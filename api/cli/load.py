"""`forebay load`, `rerun`, `approve` and `terminate`."""

import sys
from glob import glob
from itertools import islice
from pathlib import Path
from typing import Any

import click

from forebay.api.cli.common import (
    EXIT_FAILED,
    EXIT_WAITING,
    Connect,
    dataset_names,
    json_option,
    options_from,
    print_json,
)
from forebay.api.cli.progress import shown
from forebay.api.cli.report import reject_lines, summary
from forebay.api.cli.runs import see_through
from forebay.api.client.client import Client
from forebay.api.contract import LoadQuery, RerunQuery, RunQuery
from forebay.schemas.definition import Thresholds
from forebay.schemas.execution import Execution, Status
from forebay.schemas.names import check_dataset_name, dataset_name_of, natural_order, printable
from forebay.schemas.options import ReadOptions

_SHOWN_REJECTS = 5
_STANDARD_INPUT = "-"


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option(
    "--dataset",
    "-d",
    shell_complete=dataset_names,
    help="Where the rows go. By default, the file's name.",
)
@click.option("--idempotency-key", help="Makes sending the same paths again safe.")
@click.option(
    "--compress/--no-compress",
    default=None,
    help="By default, unless the server is on this machine.",
)
@json_option
@options_from(RunQuery, LoadQuery, Thresholds, ReadOptions, but="")
@click.pass_obj
def load(
    connect: Connect, /, files: tuple[str, ...], dataset: str | None, as_json: bool, **options: Any
) -> None:
    """Upload files, wait for them to load, and print the results.

    A file can be a pattern such as 'in/**/*.csv', or - for standard input.
    """
    found = [file for given in files for file in _expanded(given)]
    if _STANDARD_INPUT in found and not (dataset or options["filename"]):
        raise click.UsageError("Standard input needs --dataset.")
    if _STANDARD_INPUT in found and sys.stdin is None:
        raise click.UsageError("Standard input is closed.")
    named = [options["filename"] or Path(file).name for file in found]
    datasets = [check_dataset_name(dataset or dataset_name_of(name)) for name in named]
    key, statuses = options.pop("idempotency_key"), set()
    with connect(may_start=True) as client:
        click.echo(f"Server: {client.url}", err=True)
        for file, name, into in zip(found, named, datasets, strict=True):
            source = sys.stdin.buffer if file == _STANDARD_INPUT else file
            own_key = key and printable(f"{key}/{file}")
            with shown(client, name) as on_progress:
                execution = client.load(
                    source,
                    into,
                    check=False,
                    idempotency_key=own_key,
                    on_progress=on_progress,
                    **options,
                )
            _report(client, execution, as_json)
            statuses.add(execution.status)
    _exit(statuses)


def _expanded(given: str) -> list[str]:
    """For patterns that the shell has left, or that would make too long a command."""
    if given == _STANDARD_INPUT or (Path(given).exists() and not Path(given).is_dir()):
        return [given]
    matches = [each for each in glob(given, recursive=True) if Path(each).is_file()]  # noqa: PTH207
    if not matches:
        raise click.UsageError(f"No file is named or matches {printable(given)}.")
    return sorted(matches, key=natural_order)


@click.command()
@click.argument("execution")
@json_option
@options_from(RerunQuery, Thresholds, ReadOptions)
@click.pass_obj
def rerun(connect: Connect, /, execution: str, as_json: bool, **query: Any) -> None:
    """Load a stored file again, by the current definition. A live load gives way to it."""
    with connect() as client:
        again = client.rerun(execution, check=False, **query)
        if again.kind == "run":
            see_through(client, client.jobs.get(again.id), as_json=as_json)
        else:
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
        approved = client.approve(execution, force=force, check=False)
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
    elif terminated.kind == "run":
        click.echo(f"Job {terminated.id}   {terminated.status}")
    else:
        click.echo(summary(terminated))


def _exit(statuses: set[Status]) -> None:
    if statuses & {"failed", "terminated"}:
        sys.exit(EXIT_FAILED)
    if "waiting" in statuses:
        sys.exit(EXIT_WAITING)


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
