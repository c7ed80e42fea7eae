"""`forebay source`, `model`, `specification`, `stage` and `scenario`."""

from pathlib import Path
from typing import IO, Any

import click
import msgspec

from forebay.api.cli import report
from forebay.api.cli.common import FILE, Connect, json_option, print_json, print_json_list
from forebay.api.cli.runs import detach_option, process_option, see_through
from forebay.schemas.automation.recipes import FAMILIES, Family, Scenario
from forebay.schemas.automation.views import RecipeView
from forebay.schemas.names import printable

document_argument = click.argument("file", type=click.File("rb"))
parameter_option = click.option(
    "--parameter",
    "-p",
    "parameters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=lambda _, __, given: _pairs(given),
)


def _pairs(given: tuple[str, ...]) -> dict[str, str]:
    if wrong := [each for each in given if "=" not in each]:
        raise click.BadParameter(f"{wrong[0]!r} is not like NAME=VALUE.")
    return dict(each.split("=", 1) for each in given)


def _group_of(family: Family) -> click.Group:
    group = click.Group(family, help=f"List, show, save and delete {family}s.")

    @group.command("list", help=f"List the {family}s.")
    @json_option
    @click.pass_obj
    def list_all(connect: Connect, as_json: bool) -> None:
        with connect() as client:
            views = list(client.recipes(family).list())
        if as_json:
            print_json_list(views)
            return
        rows = [(v.name, v.recipe.kind, str(v.version), v.author, _state(v)) for v in views]
        report.print_columns([("NAME", "KIND", "VERSION", "AUTHOR", "STATE"), *rows])

    @group.command(help=f"Print a {family} as YAML that `apply` takes.")
    @click.argument("name")
    @click.option("--version", type=click.IntRange(1), help="An earlier version.")
    @json_option
    @click.pass_obj
    def show(connect: Connect, name: str, version: int | None, as_json: bool) -> None:
        from forebay.api.plain_yaml import as_yaml

        with connect() as client:
            view = client.recipes(family).get(name, version)
        if as_json:
            print_json(view)
        else:
            recipe = msgspec.json.decode(msgspec.json.encode(view.recipe))
            click.echo(f"# Version {view.version}, by {view.author}")
            click.echo(as_yaml({"kind": view.recipe.kind, "name": name, **recipe}), nl=False)

    @group.command(
        help=f"Make or change a {family}. FILE is JSON or YAML, or - for standard input."
    )
    @click.argument("name")
    @document_argument
    @json_option
    @click.pass_obj
    def save(connect: Connect, name: str, file: IO[bytes], as_json: bool) -> None:
        with connect(may_start=True) as client:
            _saved(client.recipes(family).save(name, file.read()), as_json)

    @group.command(help=f"Delete a {family}. Its jobs and all data stay.")
    @click.argument("name")
    @click.pass_obj
    def delete(connect: Connect, name: str) -> None:
        with connect() as client:
            client.recipes(family).delete(name)
        click.echo(f"Deleted the {family} {name}.")

    return group


def _state(view: RecipeView) -> str:
    words = [view.latest_job.status] if view.latest_job else []
    return ", ".join([*words, *["stale"] * bool(view.stale)])


def _saved(view: RecipeView, as_json: bool) -> None:
    if as_json:
        print_json(view)
        return
    click.echo(printable(f"{view.name}, version {view.version}"))
    if isinstance(view.recipe, Scenario):
        report.print_columns(
            ((e.id or "", e.type, e.title) for e in view.recipe.operations), indent="  "
        )


GROUPS = {family: _group_of(family) for family in FAMILIES}
scenario = GROUPS["scenario"]
scenario.help = "Run, list, show, save, edit and delete scenarios."


@scenario.command("run")
@click.argument("name")
@parameter_option
@click.option("--data", type=FILE, help='JSON for its input tables: [{"name": …, "data": [{…}]}].')
@click.option("--operation", metavar="ID", help="Run only this one, and show its first rows.")
@process_option
@detach_option
@json_option
@click.pass_obj
def run_scenario(
    connect: Connect, /, name: str, data: Path | None, detach: bool, as_json: bool, **options: Any
) -> None:
    """Run a scenario, wait for it, and print its job."""
    try:
        records = (
            bytes(msgspec.json.decode(data.read_text("utf-8-sig"), type=msgspec.Raw))
            if data
            else None
        )
    except ValueError as error:
        raise click.BadParameter(f"{data} is not JSON: {error}.", param_hint="--data") from None
    with connect() as client:
        see_through(
            client,
            client.scenarios.start(name, data=records, **options),
            detach=detach,
            as_json=as_json,
        )


@scenario.command("add-operation")
@click.argument("name")
@document_argument
@click.option("--before", metavar="ID", help="Put it before this operation.")
@click.option("--after", metavar="ID", help="Put it after this operation.")
@json_option
@click.pass_obj
def add_operation(
    connect: Connect, /, name: str, file: IO[bytes], as_json: bool, **place: Any
) -> None:
    """Append or insert the operation in FILE."""
    with connect() as client:
        _saved(client.scenarios.add_operation(name, file.read(), **place), as_json)


@scenario.command("change-operation")
@click.argument("name")
@click.argument("operation", metavar="ID")
@document_argument
@json_option
@click.pass_obj
def change_operation(
    connect: Connect, name: str, operation: str, file: IO[bytes], as_json: bool
) -> None:
    """Put the operation in FILE in one's place."""
    with connect() as client:
        _saved(client.scenarios.change_operation(name, operation, file.read()), as_json)


@scenario.command("delete-operation")
@click.argument("name")
@click.argument("operation", metavar="ID")
@json_option
@click.pass_obj
def delete_operation(connect: Connect, name: str, operation: str, as_json: bool) -> None:
    """Take an operation out."""
    with connect() as client:
        _saved(client.scenarios.delete_operation(name, operation), as_json)
