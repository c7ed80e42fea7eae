"""`forebay history`, `show` and `rejects`."""

from itertools import islice

import click

from forebay.api.cli import report
from forebay.api.cli.common import Connect, json_option, print_json, print_json_list


@click.command()
@click.argument("dataset", required=False)
@click.option("--limit", "-n", type=click.IntRange(1), default=20, show_default=True)
@json_option
@click.pass_obj
def history(connect: Connect, dataset: str | None, limit: int, as_json: bool) -> None:
    """List executions, newest first: one dataset's, or all."""
    with connect() as client:
        executions = list(islice(client.history(dataset, limit), limit))
    if as_json:
        print_json_list(executions)
        return
    heading = ("ID", "STARTED", "DATASET", "FILE", "STATUS", "READ", "LOADED", "REJECTED")
    rows = [
        (
            each.id,
            report.local_time(each.started_at),
            each.dataset,
            each.filename or "",
            each.status,
            f"{each.rows.read:,}",
            f"{each.rows.good if each.status == 'loaded' else 0:,}",
            f"{each.rows.rejected:,}",
        )
        for each in executions
    ]
    click.echo("\n".join(report.columns([heading, *rows])))


@click.command()
@click.argument("execution")
@json_option
@click.pass_obj
def show(connect: Connect, execution: str, as_json: bool) -> None:
    """Show one execution."""
    with connect() as client:
        found = client.execution(execution)
    if as_json:
        print_json(found)
    else:
        click.echo("\n".join(report.details(found)))


@click.command()
@click.argument("execution")
@click.option("--limit", "-n", type=click.IntRange(1), help="Stop after so many.")
@json_option
@click.pass_obj
def rejects(connect: Connect, execution: str, limit: int | None, as_json: bool) -> None:
    """List an execution's rejected rows, with their reasons."""
    with connect() as client:
        found = islice(client.rejects(execution), limit)
        if as_json:
            print_json_list(found)
            return
        for reject in found:
            place = f"{reject.member or ''} line {reject.line:,} ({reject.kind})".lstrip()
            click.echo(report.printable(f"{place}: {reject.record}"))
            for error in reject.errors:
                click.echo(report.printable(f"  {error.field or 'row'}: {error.message}"))
