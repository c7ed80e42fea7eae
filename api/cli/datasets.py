"""Commands about a dataset itself."""

import sys
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec

from forebay.api.cli import report
from forebay.api.cli.common import (
    FILE,
    Connect,
    dataset_names,
    json_option,
    options_from,
    output_option,
    print_json_list,
    save,
    to_json,
)
from forebay.api.contract import DatasetView, ExportQuery


@click.command()
@click.argument("dataset", shell_complete=dataset_names)
@click.argument("file", type=FILE)
@json_option
@click.pass_obj
def define(connect: Connect, dataset: str, file: Path, as_json: bool) -> None:
    """Declare a dataset, or change it. FILE is a definition or a Table Schema, in JSON or YAML."""
    with connect(may_start=True) as client:
        _show(client.define(dataset, file.read_bytes()), as_json)


@click.command()
@click.argument("dataset", required=False, shell_complete=dataset_names)
@json_option
@click.pass_obj
def datasets(connect: Connect, dataset: str | None, as_json: bool) -> None:
    """List the datasets, or show one's definition."""
    with connect() as client:
        if dataset:
            _show(client.dataset(dataset), as_json)
        elif as_json:
            print_json_list(client.datasets())
        else:
            listed = [
                (d.name or "", d.table or "", str(d.version), str(len(d.schema.fields)))
                for d in client.datasets()
            ]
            report.print_columns([("NAME", "TABLE", "VERSION", "FIELDS"), *listed])


def _show(view: DatasetView, as_json: bool) -> None:
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(view)))
        return
    click.echo(f"{view.name}, version {view.version}")
    fields = [(f.name, f.type, "key" * (f.name in view.schema.key)) for f in view.schema.fields]
    report.print_columns(fields, indent="  ")


@click.command()
@click.argument("dataset", shell_complete=dataset_names)
@click.option("--limit", "-n", type=click.IntRange(1), default=20, show_default=True)
@json_option
@click.pass_obj
def rows(connect: Connect, dataset: str, limit: int, as_json: bool) -> None:
    """Show a dataset's first rows."""
    with connect() as client:
        found = list(islice(client.rows(dataset, limit), limit))
    if as_json:
        print_json_list(found)
    elif found:
        cells = [[_cell(value) for value in row.values()] for row in found]
        report.print_columns([list(found[0]), *cells])


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else to_json(value).decode()


@click.command()
@click.argument("dataset", shell_complete=dataset_names)
@options_from(ExportQuery)
@output_option
@json_option
@click.pass_obj
def export(
    connect: Connect, /, dataset: str, output: Path | None, as_json: bool, **query: Any
) -> None:
    """Write all of a dataset's rows. The format follows --output's extension; --json is jsonl."""
    extension = output.suffix.removeprefix(".") if output else None
    implied = "jsonl" if as_json else extension if extension in ("jsonl", "parquet") else None
    query["format"] = query["format"] or implied
    with connect() as client:
        save(client.download("datasets", dataset, "export", **query), output)


@click.command("archive-password")
@click.argument("dataset", shell_complete=dataset_names)
@click.option("--remove", is_flag=True, help="Stop using the dataset's password.")
@click.pass_obj
def archive_password(connect: Connect, dataset: str, remove: bool) -> None:
    """Set the password of a dataset's archives. It is asked for, or read from standard input."""
    password = None
    if not remove and sys.stdin.isatty():
        password = click.prompt("Password", hide_input=True, err=True)
    elif not remove:
        password = sys.stdin.readline().rstrip("\r\n")
    with connect(may_start=True) as client:
        client.set_archive_password(dataset, password)
    click.echo(f"{'Removed' if remove else 'Set'} the archive password of {dataset}.")
