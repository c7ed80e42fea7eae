"""The `forebay` command. Heavy modules are imported by the commands that need them."""

import os
import sys

import click

from forebay.api.cli import datasets, history, insight, jobs, load
from forebay.api.cli.common import EXIT_FAILED, EXIT_USAGE, json_option, print_json
from forebay.api.client import Client, ServerError
from forebay.compose.local import commands as local
from forebay.compose.local.stack import LocalStack, never_started
from forebay.compose.local.waiting import interruptible
from forebay.schemas.errors import ForebayError, UsageError
from forebay.schemas.names import printable
from forebay.schemas.settings import Settings


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="forebay")
def forebay() -> None:
    """Load files into PostgreSQL: validated, logged and explained."""


@forebay.command()
def serve() -> None:
    """Run the HTTP API against your own Kafka and PostgreSQL."""
    from forebay.compose import process, server

    settings = Settings.from_environment(os.environ)
    process.run_until_signalled(server.serve(settings), settings)


@forebay.command()
def worker() -> None:
    """Run the agents against your own Kafka and PostgreSQL."""
    from forebay.compose import process
    from forebay.streams.worker import run_worker

    settings = Settings.from_environment(os.environ)
    process.run_until_signalled(run_worker(settings), settings)


@forebay.command()
@json_option
def replay(as_json: bool) -> None:
    """Bring an empty or restored database up to the log in Kafka."""
    from forebay.compose import process, replaying

    environment = {**os.environ, "FOREBAY_LOG_LEVEL": "error"}
    settings = Settings.from_environment(environment)
    if not (settings.postgres_dsn or settings.kafka_bootstrap_servers):
        stack = LocalStack(settings)
        if stack.info() is None:
            raise never_started(stack.folder)
        stack.start(service=False)
        settings = Settings.from_environment(environment | stack.service_environment())
    if (done := process.run_until_signalled(replaying.replay(settings), settings)) is None:
        raise ForebayError("interrupted", "The replay was stopped. Run it again to go on.")
    for warning in done.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    if as_json:
        print_json(done)
    elif done.datasets:
        click.echo(
            f"Replayed {done.events:,} events of {len(done.datasets):,} datasets. "
            f"{done.loads:,} loads with {done.rows:,} rows match their counts and digests."
        )
    else:
        click.echo("The database has all that the log has.")
    if done.failed:
        reasons = "".join(f"\n{name}: {error.message}" for name, error in done.failed.items())
        raise ForebayError(
            "replay_failed", f"These datasets take no loads until they replay:{reasons}"
        )


for command in (
    *(load.load, load.approve, load.terminate, load.rerun),
    *(jobs.rollback, jobs.delete, jobs.rebuild, jobs.verify, jobs.drop, jobs.adopt),
    *(history.history, history.show, history.log, history.rejects),
    *(
        datasets.define,
        datasets.datasets,
        datasets.rows,
        datasets.export,
        datasets.archive_password,
    ),
    *(insight.preview, insight.analyze),
    *(local.up, local.down, local.info),
):
    forebay.add_command(command)


def connect(*, may_start: bool = False) -> Client:
    settings = Settings.from_environment(os.environ)
    if settings.url and settings.token:
        return Client(settings.url, settings.token)
    stack = LocalStack(settings)
    if not (settings.url or settings.token or stack.running()):
        if not may_start:
            raise ForebayError(
                "no_server",
                "The local stack is not running. Start it with `forebay up --detach`, "
                "or set FOREBAY_URL and FOREBAY_TOKEN.",
            )
        with interruptible():
            stack.start()
        click.echo("Started the local stack. `forebay down` stops it.", err=True)
    info = stack.info()
    # The local token goes to the local server and to no other.
    if info is None or (settings.url or info.url).rstrip("/") != info.url:
        missing = "FOREBAY_TOKEN" if settings.url else "FOREBAY_URL"
        raise UsageError("missing_setting", f"Set {missing} as well.")
    return Client(info.url, settings.token or info.token)


def main() -> None:
    try:
        forebay(prog_name="forebay", obj=connect)
    except ForebayError as error:
        click.echo("\n".join(map(printable, f"Error: {error.message}".splitlines())), err=True)
        misused = isinstance(error, UsageError) or (
            isinstance(error, ServerError) and error.status == 400
        )
        sys.exit(EXIT_USAGE if misused else EXIT_FAILED)
