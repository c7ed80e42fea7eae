"""`forebay schedule`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click

from forebay.api.cli import report
from forebay.api.cli.common import (
    Connect,
    F,
    json_option,
    options_from,
    print_json,
    print_json_list,
)
from forebay.api.cli.recipes import parameter_option
from forebay.schemas.automation.schedules import Timing
from forebay.schemas.automation.views import ScheduleView


def _one_schedule(command: F) -> F:
    command = click.option("--scenario", help="The scenario that it runs.")(command)
    command = click.option("--stage", help="The stage that it runs.")(command)
    return click.argument("name")(command)


@click.group()
def schedule() -> None:
    """List, save, switch, preview and delete schedules."""


@schedule.command("list")
@json_option
@click.pass_obj
def list_schedules(connect: Connect, as_json: bool) -> None:
    """List the schedules."""
    with connect() as client:
        views = client.schedules.list()
    if as_json:
        print_json_list(views)
    else:
        report.print_columns([("NAME", "RUNS", "WHEN", "NEXT"), *map(_row, views)])


@schedule.command()
@_one_schedule
@options_from(Timing)
@click.option("--downstream", is_flag=True, help="Also run all that depends on the stage.")
@click.option("--rebuild", is_flag=True, help="Take everything, not only what is new.")
@click.option(
    "--missed", type=click.Choice(["run_once", "skip"]), help="After a time with no worker."
)
@parameter_option
@json_option
@click.pass_obj
def save(
    connect: Connect,
    /,
    name: str,
    stage: str | None,
    scenario: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Make a schedule, or replace one."""
    with connect() as client:
        wanted = {key: value for key, value in given.items() if value}
        _show(client.schedules.save(name, wanted, stage=stage, scenario=scenario), as_json)


@schedule.command()
@_one_schedule
@json_option
@click.pass_obj
def on(connect: Connect, /, name: str, as_json: bool, **owner: Any) -> None:
    """Switch a schedule on."""
    with connect() as client:
        _show(client.schedules.switch(name, on=True, **owner), as_json)


@schedule.command()
@_one_schedule
@json_option
@click.pass_obj
def off(connect: Connect, /, name: str, as_json: bool, **owner: Any) -> None:
    """Switch a schedule off."""
    with connect() as client:
        _show(client.schedules.switch(name, on=False, **owner), as_json)


@schedule.command()
@_one_schedule
@click.pass_obj
def delete(connect: Connect, /, name: str, **owner: Any) -> None:
    """Delete a schedule."""
    with connect() as client:
        client.schedules.delete(name, **owner)
    click.echo(f"Deleted the schedule {name}.")


@schedule.command()
@options_from(Timing)
@click.option("--count", "-n", type=click.IntRange(1, 100), default=5, show_default=True)
@json_option
@click.pass_obj
def preview(connect: Connect, /, as_json: bool, **given: Any) -> None:
    """Show the next times of an interval or a cron expression."""
    with connect() as client:
        times = client.schedules.preview(**{key: value for key, value in given.items() if value})
    if as_json:
        print_json_list(times)
    else:
        _show_times(times)


def _row(view: ScheduleView) -> tuple[str, ...]:
    timing = view.schedule
    when = f"every {timing.every}" if timing.every else f"{timing.cron} ({timing.timezone})"
    first = (
        _written(view.next_times[0]) if view.next_times else "never" if timing.enabled else "off"
    )
    return (
        view.name,
        f"stage {view.stage}" if view.stage else f"scenario {view.scenario}",
        when,
        first,
    )


def _show(view: ScheduleView, as_json: bool) -> None:
    if as_json:
        print_json(view)
    elif view.schedule.enabled:
        _show_times(view.next_times)
    else:
        click.echo(f"The schedule {view.name} is off.")


def _show_times(times: Sequence[datetime]) -> None:
    click.echo("\n".join(map(_written, times)) or "It never fires.")


def _written(moment: datetime) -> str:
    return f"{moment:%a %Y-%m-%d %H:%M:%S %z}"
