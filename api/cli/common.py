"""What the client commands share."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol, TypeVar

import click
import msgspec

from forebay.api.client.client import Client
from forebay.api.contract import parameter_schema
from forebay.schemas.errors import ForebayError

F = TypeVar("F", bound=Callable[..., Any])

EXIT_FAILED, EXIT_USAGE, EXIT_WAITING = 1, 2, 3

to_json = msgspec.json.Encoder(decimal_format="number").encode

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
output_option = click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what it would change.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Connect(Protocol):
    """The commands' `click` context object. It knows where the server is."""

    def __call__(self, *, may_start: bool = False) -> Client: ...


def dataset_names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """For the shell's completion."""
    connect: Connect = context.obj
    try:
        with connect() as client:
            return [d.name for d in client.datasets() if d.name and d.name.startswith(typed)]
    except ForebayError:
        return []


def print_json(value: object) -> None:
    click.echo(to_json(value))


def print_json_list(items: Iterable[object]) -> None:
    """In the API's form for lists, and one by one, as there may be millions."""
    click.echo('{"items":[', nl=False)
    for index, item in enumerate(items):
        click.echo(b"," * bool(index) + to_json(item), nl=False)
    click.echo('],"next":null}')


def options_from(*kinds: type[msgspec.Struct], but: str = "filename") -> Callable[[F], F]:
    """A flag for each parameter of a query. The server checks their values."""

    def add(command: F) -> F:
        for field in reversed([field for kind in kinds for field in msgspec.structs.fields(kind)]):
            if field.name != but:
                command = _option(field)(command)
        return command

    return add


def _option(field: msgspec.structs.FieldInfo) -> Callable[[F], F]:
    schema = parameter_schema(field.type)
    flag, description = field.name.replace("_", "-"), schema["description"]
    if schema.get("type") != "boolean":
        kind = click.Choice(schema["enum"]) if "enum" in schema else None
        return click.option(f"--{flag}", type=kind, help=description)
    flags = f"--{flag}" if field.default is False else f"--{flag}/--no-{flag}"
    return click.option(flags, is_flag=True, default=None, help=description)


def save(pieces: Iterable[bytes], output: Path | None) -> None:
    """To standard output, or to a file that appears only when it is whole."""
    if output is None:
        sys.stdout.buffer.writelines(pieces)
        return
    partial = output.with_name(f"{output.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        partial.replace(output)
    except OSError as error:
        raise click.FileError(str(output), error.strerror) from None
    finally:
        partial.unlink(missing_ok=True)
