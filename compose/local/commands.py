"""`forebay up`, `down` and `info`."""

import os
from typing import TYPE_CHECKING

import click
import msgspec

from forebay.compose.local.folders import never_started
from forebay.compose.local.progress import say
from forebay.compose.local.waiting import interruptible
from forebay.schemas.settings import Settings

if TYPE_CHECKING:
    from forebay.compose.local.stack import LocalStack, StackInfo


@click.command()
@click.option("--detach", "-d", is_flag=True, help="Return once the stack is ready.")
def up(detach: bool) -> None:
    """Start Kafka, PostgreSQL and the service on this machine."""
    stack = _stack()
    with interruptible():
        stack.start()
        if detach:
            _announce(stack, stopped_by="`forebay down`")
            return
        try:
            _announce(stack, stopped_by="Ctrl-C")
            stack.watch()
            say("The local stack was stopped by another command.")
        except KeyboardInterrupt:
            say("Stopping the local stack")
            stack.stop()


@click.command()
def down() -> None:
    """Stop the local stack. Its data stays."""
    stack = _stack()
    if stack.stop():
        click.echo(f"Stopped the local stack. Its data stays in {stack.folder}")
    else:
        click.echo(f"No local stack is running in {stack.folder}")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def info(as_json: bool) -> None:
    """Show the local stack's addresses, secrets and processes."""
    stack = _stack()
    facts = _info(stack)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(facts)))
        return
    rows = {
        "Folder": str(stack.folder),
        "URL": facts.url,
        "Token": facts.token,
        "PostgreSQL": facts.postgres_dsn,
        "Kafka": " ".join(f"{name}={value}" for name, value in facts.kafka.items()),
        "Processes": ", ".join(
            f"{part} {' '.join(map(str, pids)) or 'stopped'}"
            for part, pids in msgspec.structs.asdict(facts.pids).items()
        ),
    }
    for label, value in rows.items():
        click.echo(f"{label:<12}{value}")


def _announce(stack: "LocalStack", *, stopped_by: str) -> None:
    click.echo(f"Forebay is ready at {_info(stack).url}")
    say(f"`forebay open` opens the console, `forebay info` has the token. {stopped_by} stops it.")


def stack_of(settings: Settings) -> "LocalStack":
    # Imported here, as the commands that only ask a server have no need of it.
    from forebay.compose.local.stack import LocalStack

    return LocalStack(settings)


def _stack() -> "LocalStack":
    return stack_of(Settings.from_environment(os.environ))


def _info(stack: "LocalStack") -> "StackInfo":
    if facts := stack.info():
        return facts
    raise never_started(stack.folder)
