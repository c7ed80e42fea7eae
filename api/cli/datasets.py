"""Commands about a dataset itself."""

import sys

import click

from forebay.api.cli.common import Connect


@click.command("archive-password")
@click.argument("dataset")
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
