"""The `forebay` command. Heavy modules are imported by the commands that need them."""

import os
import sys

import click

from forebay.api.cli import (
    applying,
    console,
    datasets,
    history,
    insight,
    jobs,
    load,
    operating,
    recipes,
    runs,
    schedules,
    tokens,
)
from forebay.api.cli.common import EXIT_FAILED, EXIT_USAGE, json_option, print_json
from forebay.api.client.transport import ServerError
from forebay.compose.local import commands as local
from forebay.compose.local.waiting import interruptible
from forebay.compose.locating import Client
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
        stack = local.stack_of(settings)
        stack.service_environment()  # it raises unless there is a log to replay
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


@forebay.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's completion script, for `eval "$(forebay completion bash)"`."""
    from click.shell_completion import shell_complete

    shell_complete(forebay, {}, "forebay", "_FOREBAY_COMPLETE", f"{shell}_source")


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
    *(applying.apply, runs.run, runs.jobs, schedules.schedule, *recipes.GROUPS.values()),
    *(console.open_console, operating.status, operating.events, tokens.token),
    *(local.up, local.down, local.info),
):
    forebay.add_command(command)


def connect(*, may_start: bool = False) -> Client:
    settings = Settings.from_environment(os.environ)
    if may_start and not (settings.url or settings.token or local.stack_of(settings).running()):
        with interruptible():
            local.stack_of(settings).start()
        click.echo("Started the local stack. `forebay down` stops it.", err=True)
    return Client()


def main() -> None:
    try:
        forebay(prog_name="forebay", obj=connect)
    except OSError as error:
        click.echo(printable(f"Error: {error}"), err=True)
        sys.exit(EXIT_FAILED)
    except ForebayError as error:
        click.echo("\n".join(map(printable, f"Error: {error.message}".splitlines())), err=True)
        misused = isinstance(error, UsageError) or (
            isinstance(error, ServerError) and error.status == 400
        )
        sys.exit(EXIT_USAGE if misused else EXIT_FAILED)
