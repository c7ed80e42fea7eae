"""What the client commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol, TypeVar

import click
import msgspec

from forebay.api.client import Client
from forebay.schemas.options import ReadOptions

F = TypeVar("F", bound=Callable[..., Any])

EXIT_FAILED, EXIT_USAGE = 1, 2

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Connect(Protocol):
    """The commands' `click` context object. It knows where the server is."""

    def __call__(self, *, may_start: bool = False) -> Client: ...


def print_json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


def print_json_list(items: Iterable[object]) -> None:
    """In the API's form for lists, and one by one, as there may be millions."""
    click.echo('{"items":[', nl=False)
    for index, item in enumerate(items):
        click.echo(b"," * bool(index) + msgspec.json.encode(item), nl=False)
    click.echo('],"next":null}')


def read_options(command: F) -> F:
    """A flag for each read option."""
    for field in reversed(msgspec.structs.fields(ReadOptions)):
        (schema,), _ = msgspec.json.schema_components([field.type])
        schema = next(each for each in schema["anyOf"] if each.get("type") != "null")
        flag, description = field.name.replace("_", "-"), schema["description"]
        if schema.get("type") == "boolean":
            option = click.option(f"--{flag}/--no-{flag}", default=None, help=description)
        else:
            kind = click.Choice(schema["enum"]) if "enum" in schema else None
            option = click.option(f"--{flag}", type=kind, help=description)
        command = option(command)
    return command
