"""`forebay history`, `show`, `log` and `rejects`."""

from itertools import islice
from pathlib import Path
from typing import Any

import click

from forebay.api.cli import report
from forebay.api.cli.common import (
    Connect,
    dataset_names,
    json_option,
    options_from,
    output_option,
    print_json,
    print_json_list,
    save,
)
from forebay.api.cli.runs import show_job
from forebay.schemas.filters import HistoryFilter
from forebay.schemas.names import printable
from forebay.schemas.validations import Cause, Reject, RejectFilter


@click.command()
@click.argument("dataset", required=False, shell_complete=dataset_names)
@click.option("--limit", "-n", type=click.IntRange(1), default=20, show_default=True)
@options_from(HistoryFilter, but="")
@json_option
@click.pass_obj
def history(
    connect: Connect, /, dataset: str | None, limit: int, as_json: bool, **chosen: Any
) -> None:
    """List executions, newest first: one dataset's, or all."""
    with connect() as client:
        executions = list(islice(client.history(dataset, limit, **chosen), limit))
    if as_json:
        print_json_list(executions)
        return
    heading = ("ID", "STARTED", "DATASET", "FILE", "BY", "STATUS", "READ", "LOADED", "REJECTED")
    rows = [
        (
            each.id,
            report.local_time(each.started_at),
            each.dataset,
            each.filename or ("" if each.kind == "load" else f"({each.kind})"),
            each.actions[0].by,
            each.status,
            f"{each.rows.read:,}",
            f"{each.rows.good if each.status == 'loaded' else 0:,}",
            f"{each.rows.rejected:,}",
        )
        for each in executions
    ]
    report.print_columns([heading, *rows])


@click.command()
@click.argument("execution")
@json_option
@click.pass_obj
def show(connect: Connect, execution: str, as_json: bool) -> None:
    """Show one execution."""
    with connect() as client:
        found = client.execution(execution)
        if found.kind == "run" and not as_json:
            show_job(client.jobs.get(execution), as_json)
            return
    if as_json:
        print_json(found)
    else:
        click.echo("\n".join(report.details(found)))


@click.command()
@click.argument("execution")
@output_option
@json_option
@click.pass_obj
def log(connect: Connect, execution: str, output: Path | None, as_json: bool) -> None:
    """Print what happened to an execution, in time order."""
    with connect() as client:
        pieces = client.download("executions", execution, "log")
        if as_json:
            lines = (line.split(maxsplit=2) for line in b"".join(pieces).decode().splitlines())
            print_json_list(
                dict(zip(("time", "event", "detail"), line, strict=False)) for line in lines
            )
        else:
            save(pieces, output)


@click.command()
@click.argument("execution")
@click.option("--limit", "-n", type=click.IntRange(1), help="Stop after so many.")
@options_from(RejectFilter)
@click.option("--causes", "form", flag_value="causes", help="Sum them up by cause.")
@click.option("--error-file", "form", flag_value="error-file", help="Messages and records, as CSV.")
@click.option(
    "--rows", "form", flag_value="rejected-rows", help="The rows, to correct and post again."
)
@output_option
@json_option
@click.pass_obj
def rejects(
    connect: Connect,
    /,
    execution: str,
    limit: int | None,
    form: str | None,
    output: Path | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """List an execution's rejected rows with their reasons, or get them as a file."""
    if output and form in (None, "causes"):
        raise click.UsageError("--output goes with --error-file or --rows.")
    with connect() as client:
        if form == "causes":
            _show_causes(client.causes(execution), as_json)
        elif form:
            save(client.download("executions", execution, form, **chosen), output)
        elif as_json:
            print_json_list(islice(client.rejects(execution, **chosen), limit))
        else:
            for reject in islice(client.rejects(execution, **chosen), limit):
                _show_reject(reject)


def _show_causes(causes: list[Cause], as_json: bool) -> None:
    if as_json:
        print_json_list(causes)
        return
    rows = [
        (f"{c.count:,}", c.kind, c.field or "", c.code, f"{c.first_line:,}", c.example)
        for c in causes
    ]
    report.print_columns([("ROWS", "KIND", "FIELD", "CODE", "FIRST LINE", "EXAMPLE"), *rows])


def _show_reject(reject: Reject) -> None:
    place = f"{reject.member or ''} line {reject.line:,} ({reject.kind})".lstrip()
    click.echo(printable(f"{place}: {reject.record}"))
    for error in reject.errors:
        click.echo(printable(f"  {error.field or 'row'}: {error.message}"))
