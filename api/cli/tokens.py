"""`forebay token`."""

from typing import get_args

import click

from forebay.api.cli import report
from forebay.api.cli.common import (
    Connect,
    json_option,
    print_json,
    print_json_list,
)
from forebay.schemas.access import Grant, Power, Role, Token


@click.group()
def token() -> None:
    """Make, list and revoke tokens."""


@token.command()
@click.argument("name")
@click.option(
    "--grant",
    "-g",
    "grants",
    multiple=True,
    required=True,
    metavar="DATASETS=WORDS",
    help=f"Such as 'acme_*=upload,create'. Roles: {', '.join(get_args(Role))}. "
    f"An upload may also: {', '.join(get_args(Power))}.",
)
@click.option("--expires-in", help="Such as 12h or 90d.")
@json_option
@click.pass_obj
def create(
    connect: Connect, name: str, grants: tuple[str, ...], expires_in: str | None, as_json: bool
) -> None:
    """Make a token, and print its secret. NAME is the sender that its files go by."""
    with connect(may_start=True) as client:
        made = client.create_token(name, list(map(_grant, grants)), expires_in)
    if as_json:
        print_json(made)
    else:
        click.echo(f"Made the token {made.id}. Its secret is shown only this once:", err=True)
        click.echo(made.secret)


def _grant(text: str) -> Grant:
    datasets, _, listed = text.partition("=")
    words = set(listed.replace(",", " ").lower().split())
    roles = tuple(role for role in get_args(Role) if role in words)
    may = tuple(power for power in get_args(Power) if power in words)
    if not roles or len(roles + may) < len(words):
        raise click.BadParameter(
            f"{text!r} needs a role and only known words, as in 'acme_*=upload,create'.",
            param_hint="--grant",
        )
    return Grant(datasets=datasets.strip(), roles=roles, may=may)


@token.command("list")
@json_option
@click.pass_obj
def list_tokens(connect: Connect, as_json: bool) -> None:
    """List the tokens."""
    with connect() as client:
        tokens = client.tokens()
    if as_json:
        print_json_list(tokens)
    else:
        report.print_columns([("ID", "NAME", "ENDS", "GRANTS"), *map(_row, tokens)])


def _row(each: Token) -> tuple[str, ...]:
    grants = " ".join(f"{g.datasets}={','.join((*g.roles, *g.may))}" for g in each.grants)
    ends = report.local_time(each.expires_at) if each.expires_at else "never"
    return each.id, each.name, "revoked" if each.revoked_at else ends, grants


@token.command()
@click.argument("token_id", metavar="ID")
@click.pass_obj
def revoke(connect: Connect, token_id: str) -> None:
    """Revoke a token."""
    with connect() as client:
        click.echo(f"Revoked the token of {client.revoke_token(token_id).name}.")
