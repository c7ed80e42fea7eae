"""The fault campaign: `python -m tests.campaign`. It exits 1 if any promise was broken."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tests.campaign.campaign import run_campaign
from tests.campaign.faults import FAULTS


@click.command()
@click.option("--faults", default=200, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--only", multiple=True, type=click.Choice(list(FAULTS)), help="Only this kind.")
@click.option("--plant", help="A fault of tests/support/planted.py, which it should catch.")
def campaign(faults, seed, only, plant):
    with TemporaryDirectory(prefix="forebay-campaign-") as folder:
        report = run_campaign(
            Path(folder), faults, seed, only or list(FAULTS), plant, say=click.echo
        )
    click.echo(report)
    sys.exit(bool(report.broken))


campaign()
