"""`forebay run` and `jobs`, and jobs as text."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import click

from forebay.api.automation_contract import JobFilter
from forebay.api.cli import report
from forebay.api.cli.common import (
    EXIT_FAILED,
    Connect,
    dataset_names,
    json_option,
    options_from,
    print_json,
    print_json_list,
)
from forebay.api.client.client import Client
from forebay.schemas.automation.views import JobView, OperationView
from forebay.schemas.errors import ForebayError
from forebay.schemas.names import printable

process_option = click.option("--process-id", help="Your name for the run that it is part of.")
detach_option = click.option(
    "--detach", is_flag=True, help="Print the job at once, and do not wait."
)


@click.command()
@click.argument("stage", shell_complete=dataset_names)
@click.option("--downstream", is_flag=True, help="Then run all that depends on it, in order.")
@click.option("--rebuild", is_flag=True, help="Take everything, not only what is new.")
@process_option
@detach_option
@json_option
@click.pass_obj
def run(connect: Connect, /, stage: str, detach: bool, as_json: bool, **options: Any) -> None:
    """Run a stage, wait for it, and print its job."""
    with connect() as client:
        see_through(client, client.stages.start(stage, **options), detach=detach, as_json=as_json)


@click.command()
@click.argument("job", required=False)
@click.option("--limit", "-n", type=click.IntRange(1), default=20, show_default=True)
@options_from(JobFilter)
@json_option
@click.pass_obj
def jobs(connect: Connect, /, job: str | None, limit: int, as_json: bool, **chosen: Any) -> None:
    """List the runs of stages and scenarios, newest first, or show one with its operations."""
    with connect() as client:
        if job:
            return show_job(client.jobs.get(job), as_json)
        found = list(islice(client.jobs.list(page_size=limit, **chosen), limit))
    if as_json:
        return print_json_list(found)
    rows = [
        (
            e.id,
            report.local_time(e.started_at),
            e.name,
            e.schedule or e.cause,
            e.by,
            e.status,
            report.duration(e),
        )
        for e in found
    ]
    heading = ("ID", "STARTED", "OF", "CAUSE", "BY", "STATUS", "TOOK")
    return report.print_columns([heading, *rows])


def see_through(client: Client, job: JobView, *, detach: bool = False, as_json: bool) -> None:
    """Ctrl-C terminates it."""
    try:
        job = job if detach else client.jobs.wait(job, check=False)
    except KeyboardInterrupt:
        with suppress(ForebayError):
            client.terminate(job.id)
        raise
    show_job(job, as_json)
    if job.error:
        sys.exit(EXIT_FAILED)


def show_job(job: JobView, as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    click.echo(f"{job.name}   job {job.id}   {job.status}   {report.duration(job)}".rstrip())
    report.print_columns(map(_row, job.operations), indent="  ")
    for line in (line for each in job.operations for line in _sample(each)):
        click.echo(line)
    errors = [f"{e.title or e.type}: {e.error.message}" for e in job.operations if e.error]
    for message in errors or [job.error.message] if job.error else ():
        click.echo(printable(f"Error: {message}"), err=True)


def _row(operation: OperationView) -> tuple[str, ...]:
    rows = "" if operation.rows is None else report.counted(operation.rows)
    title = operation.title if len(operation.title) <= 40 else f"{operation.title[:39]}…"
    named = (operation.id or "", operation.type, title)
    return (*named, operation.status, rows, report.duration(operation), operation.note or "")


def _sample(operation: OperationView) -> Iterator[str]:
    if rows := operation.sample:
        yield ""
        yield from report.columns(
            [list(rows[0]), *([cell or "" for cell in row.values()] for row in rows)]
        )
