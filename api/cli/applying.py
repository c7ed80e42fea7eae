"""`forebay apply`."""

import difflib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from forebay.api.cli.common import Connect, dry_run_option, json_option, print_json_list, yes_option
from forebay.schemas.names import printable

if TYPE_CHECKING:
    from forebay.api.client.applying import Change

_COLOURS = {"+": "green", "-": "red"}


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@dry_run_option
@yes_option
@json_option
@click.pass_obj
def apply(connect: Connect, folder: Path, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Apply the YAML definitions in a folder or a file. It shows the difference first.

    It deletes nothing, and asks only on a terminal.
    """
    from forebay.api.client.applying import changes_for, read_entries  # YAML takes time to import

    entries = read_entries(folder)
    with connect(may_start=True) as client:
        changes = changes_for(client, entries)
        for change in changes:
            for line in _difference(change):
                click.secho(printable(line), fg=_COLOURS.get(line.lstrip()[:1]), err=as_json)
        if changes and not (dry_run or yes) and sys.stdin.isatty():
            click.confirm("Apply?", abort=True, err=True)
        for change in () if dry_run else changes:
            change.apply()
    if as_json:
        print_json_list(
            {
                "kind": c.entry.family,
                "name": c.entry.name,
                **c.entry.owner,
                "before": c.before,
                "after": c.after,
            }
            for c in changes
        )
        return
    new = sum(change.before is None for change in changes)
    verdict = "Nothing to change" if not changes else "Would apply" if dry_run else "Applied"
    counts = f"{new} new, {len(changes) - new} changed, {len(entries) - len(changes)} unchanged."
    click.echo(f"{verdict}: {counts}")


def _difference(change: "Change") -> Iterator[str]:
    from forebay.api.plain_yaml import as_yaml

    yield f"{'Create' if change.before is None else 'Change'} {change.entry.title}"
    before, after = (
        as_yaml(each).splitlines() if each else [] for each in (change.before, change.after)
    )
    for line in list(difflib.unified_diff(before, after, n=2, lineterm=""))[3:]:
        yield "    …" if line.startswith("@@") else f"  {line[0]} {line[1:]}"
