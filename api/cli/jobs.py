"""`forebay rollback`, `delete`, `rebuild`, `verify`, `drop` and `adopt`."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, get_args

import click

from forebay.api.cli import report
from forebay.api.cli.common import (
    EXIT_FAILED,
    Connect,
    dataset_names,
    dry_run_option,
    json_option,
    print_json,
    print_json_list,
    yes_option,
)
from forebay.api.cli.runs import see_through
from forebay.api.client.client import Client
from forebay.api.client.transport import NotLoadedError
from forebay.schemas.execution import Execution, Scope
from forebay.schemas.names import printable, unqualify

_LISTED = 10
_force_option = click.option(
    "--force", is_flag=True, help="Discard changes that were made outside Forebay."
)


@click.command()
@click.argument("execution", required=False)
@click.option("--to", metavar="EXECUTION", help="Roll back every load after this one instead.")
@_force_option
@dry_run_option
@yes_option
@json_option
@click.pass_obj
def rollback(connect: Connect, /, execution: str | None, to: str | None, **options: Any) -> None:
    """Take a load out of its table, as if it had never been sent. On a terminal it asks first."""
    if bool(execution) == bool(to):
        raise click.UsageError("Name one execution, or give --to.")
    with connect() as client:
        start = partial(client.rollback_to, to) if to else partial(client.rollback, execution or "")
        target = client.execution(to or execution or "")
        if target.kind == "run" and not to:
            _undo_run(client, target, **options)
        else:
            _carry_out(
                client, start, "Roll back?", watching=target.dataset if to else None, **options
            )


@click.command()
@click.argument("execution")
@click.option(
    "--scope",
    type=click.Choice(get_args(Scope)),
    required=True,
    help="log hides it, rows takes its rows out, everything does both and erases its bytes.",
)
@_force_option
@dry_run_option
@yes_option
@json_option
@click.pass_obj
def delete(connect: Connect, /, execution: str, scope: Scope, **options: Any) -> None:
    """Delete a load."""
    erases = scope == "everything"
    question = "Erase it for good?" if erases else "Delete it?"
    with connect() as client:
        start = partial(client.delete, execution, scope)
        _carry_out(client, start, question, needs_consent=erases, **options)


@click.command()
@click.argument("dataset", shell_complete=dataset_names)
@click.option("--delete", "forget", is_flag=True, help="Delete its definition and any stage too.")
@dry_run_option
@yes_option
@json_option
@click.pass_obj
def drop(connect: Connect, /, dataset: str, forget: bool, **options: Any) -> None:
    """Drop a dataset's table. The next load makes it again."""
    with connect() as client:
        start = partial(client.delete_dataset if forget else client.drop_table, dataset)
        question = "Delete it for good?" if forget else "Drop it, with its indexes and grants?"
        _carry_out(client, start, question, needs_consent=True, watching=dataset, **options)


@click.command()
@click.argument("dataset", shell_complete=dataset_names)
@_force_option
@json_option
@click.pass_obj
def rebuild(connect: Connect, dataset: str, force: bool, as_json: bool) -> None:
    """Make a table the fold of its live executions again."""
    with connect() as client:
        job = client.rebuild(dataset, force=force, check=False)
        if job.error and job.error.code == "outside_changes" and sys.stdin.isatty():
            click.echo(printable(job.error.message), err=True)
            click.confirm("Discard them?", abort=True, err=True)
            job = client.rebuild(dataset, force=True, check=False)
        _conclude(client, job, as_json)


@click.command()
@click.argument("datasets", nargs=-1, shell_complete=dataset_names)
@json_option
@click.pass_obj
def verify(connect: Connect, datasets: tuple[str, ...], as_json: bool) -> None:
    """Compare tables with their logs: those of the datasets named, or all."""
    jobs = []
    with connect() as client:
        for name in datasets or [each.name or "" for each in client.datasets()]:
            jobs.append(job := client.verify(name, check=False))
            if not as_json:
                verdict = job.error.message if job.error else "It matches its log."
                click.echo(printable(f"{name}: {verdict}"))
    if as_json:
        print_json_list(jobs)
    if any(job.error for job in jobs):
        sys.exit(EXIT_FAILED)


@click.command()
@click.argument("table")
@click.option(
    "--schema", help="The table's schema, unless TABLE is SCHEMA.TABLE. [default: public]"
)
@click.option("--dataset", "-d", help="The new dataset's name. By default, the table's.")
@json_option
@click.pass_obj
def adopt(
    connect: Connect, table: str, schema: str | None, dataset: str | None, as_json: bool
) -> None:
    """Make an existing table a dataset. It gains the columns _load and _line."""
    if schema is None and "." in table:
        schema, _, table = table.partition(".")
    with connect() as client:
        job = client.adopt(dataset or table, schema=schema, table=table, check=False)
        _conclude(client, job, as_json)


def _undo_run(
    client: Client, run: Execution, *, dry_run: bool, force: bool, yes: bool, as_json: bool
) -> None:
    if dry_run or (not yes and sys.stdin.isatty()):
        for each in client.history(process_id=run.request.process_id or run.id):
            if each.is_live and run.id in each.request.jobs:
                line = f"Would roll back load {each.number} of {each.dataset}: {each.title}"
                click.echo(printable(line), err=not dry_run)
        if dry_run:
            return
        click.confirm("Roll back?", abort=True, err=True)
    see_through(
        client,
        client.jobs.get(client.rollback(run.id, force=force, check=False).id),
        as_json=as_json,
    )


def _carry_out(
    client: Client,
    start: Callable[..., Execution],
    question: str,
    *,
    needs_consent: bool = False,
    watching: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    yes: bool = False,
    as_json: bool = False,
) -> None:
    """It is refused if the dataset that it is `watching` gets a load while the question stands."""
    guard: dict[str, Any] = {}
    if not (dry_run or yes) and sys.stdin.isatty():
        guard = {"if_loads": client.dataset(watching).loads} if watching else {}
        _show(client, start(dry_run=True, force=force, **guard), err=True)
        click.confirm(question, abort=True, err=True)
    elif needs_consent and not (dry_run or yes):
        raise click.UsageError("This needs --yes, as there is no terminal to ask on.")
    _conclude(client, start(dry_run=dry_run, force=force, check=False, **guard), as_json)


def _conclude(client: Client, job: Execution, as_json: bool) -> None:
    if as_json:
        print_json(job)
    if job.error:
        raise NotLoadedError(job)
    if not as_json:
        _show(client, job)


def _show(client: Client, job: Execution, *, err: bool = False) -> None:
    would, scope = job.request.dry_run, job.job and job.job.scope
    undone = [client.execution(each) for each in islice(job.undone, _LISTED)]
    lines = [
        f"{'Would roll' if would else 'Rolled'} back load {e.number}: {e.title}, {e.mode or e.kind}"
        for e in undone
    ]
    lines += [f"… and {len(job.undone) - _LISTED:,} more"] * (len(job.undone) > _LISTED)
    if job.kind == "drop":
        also = ", the definition and any stage" * bool(job.job and job.job.forget)
        lines.append(f"{'Would drop' if would else 'Dropped'} the table{also}.")
    if job.kind == "adopt":
        lines.append(
            f"Adopted as the dataset {job.dataset}, with {report.counted(job.rows.good)} as load 1."
        )
    else:
        lead = "After it, " if would else ""
        lines.append(f"{lead}{'.'.join(unqualify(job.table))}: {report.changes(job.rows)}.")
    if scope in ("log", "everything"):
        lines.append(f"It {'would be' if would else 'is'} hidden from the history.")
    if scope == "everything" and job.job:
        follow = f" `forebay show {job.job.target}` says when Kafka is done." * (not would)
        lines.append(
            f"Its bytes and rejects {'would be' if would else 'are being'} erased.{follow}"
        )
    click.echo("\n".join(map(printable, lines)), err=err)
