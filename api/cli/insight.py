"""`forebay preview` and `analyze`."""

import sys
from itertools import chain
from pathlib import Path
from typing import Any

import click

from forebay.api.cli import report
from forebay.api.cli.common import (
    EXIT_FAILED,
    FILE,
    Connect,
    dataset_names,
    json_option,
    options_from,
    print_json,
)
from forebay.api.contract import AboutFile
from forebay.schemas.insight import Bucket, Preview
from forebay.schemas.names import printable
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import MIB

_HEAD_BYTES = 8 * MIB
_BARS = "▁▂▃▄▅▆▇█"
_CELL = 24


@click.command()
@click.argument("file", type=FILE)
@click.option("--dataset", "-d", help="Check the file against this dataset.")
@json_option
@options_from(AboutFile, ReadOptions)
@click.pass_obj
def preview(connect: Connect, /, file: Path, as_json: bool, **query: Any) -> None:
    """Check a file's first 100 rows and show 20. Nothing is stored."""
    query["filename"] = printable(file.name)
    with connect(may_start=True) as client, file.open("rb") as opened:
        # The head is enough unless the format keeps its index at the end, as a zip does.
        head = opened.read(_HEAD_BYTES)
        result = client.preview([head], query)
        if result.bytes_read >= _HEAD_BYTES:
            result = client.preview(chain([head], iter(lambda: opened.read(MIB), b"")), query)
    for warning in result.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    if as_json:
        print_json(result)
    else:
        _show_preview(result)
    if result.error:
        sys.exit(EXIT_FAILED)


def _show_preview(result: Preview) -> None:
    if result.read:
        click.echo(printable(f"Format: {report.format_of(result.read)}") + "\n")
        heading = [field.name for field in result.fields], [field.type for field in result.fields]
        rows = ([_short(cell) for cell in row] for row in result.sample)
        report.print_columns([*heading, *rows])
        counts = result.rows
        click.echo(f"\n{counts.read} rows checked: {counts.good} good, {counts.rejected} rejected")
        for line in report.reject_lines(result.rejects, indent="  "):
            click.echo(line)
    click.echo(
        printable(f"{result.message} {result.error.message if result.error else ''}").strip()
    )


@click.command()
@click.argument("dataset", required=False, shell_complete=dataset_names)
@click.option("--execution", "-e", help="Only the rows of this load.")
@click.option("--field", "-f", help="Only this field, in more detail.")
@json_option
@click.pass_obj
def analyze(
    connect: Connect, dataset: str | None, execution: str | None, field: str | None, as_json: bool
) -> None:
    """Sum up each field of a dataset, or of one load."""
    if (dataset is None) == (execution is None):
        raise click.UsageError("Give a dataset or --execution.")
    with connect() as client:
        analysis = client.analysis(dataset=dataset, execution=execution, field=field)
    if as_json:
        print_json(analysis)
        return
    heading = (
        "FIELD",
        "TYPE",
        "NULLS",
        "DISTINCT",
        "MIN",
        "MAX",
        "LENGTH",
        "COMMONEST",
        "HISTOGRAM",
    )
    rows = [
        (
            *(each.name, each.type, f"{each.nulls:,}", f"{each.distinct:,}"),
            *(_short(each.min), _short(each.max)),
            f"{each.min_length}–{each.max_length}" if each.distinct else "",
            "".join(f"{_short(top.value)} ({top.count:,})" for top in each.commonest[:1]),
            _sparkline(each.histogram),
        )
        for each in analysis.fields
    ]
    click.echo(f"{analysis.dataset}: {analysis.rows:,} rows")
    report.print_columns([heading, *rows])
    if field:
        [one] = analysis.fields
        for title, counts in (
            ("Commonest", [(top.value, f"{top.count:,}") for top in one.commonest]),
            ("Histogram", [(f"{b.low} to {b.high}", f"{b.count:,}") for b in one.histogram]),
        ):
            click.echo("\n".join(["", title, *report.columns(counts, indent="  ")]))


def _short(text: str | None) -> str:
    return (text or "") if len(text or "") <= _CELL else f"{text:.{_CELL - 1}}…"


def _sparkline(histogram: list[Bucket]) -> str:
    most = max((bucket.count for bucket in histogram), default=1)
    bars = {each.bucket: _BARS[(len(_BARS) - 1) * each.count // most] for each in histogram}
    return "".join(bars.get(number, " ") for number in range(1, 11))
