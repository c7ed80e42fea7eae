"""`forebay status` and `events`."""

import sys

import click

from forebay.api.cli import report
from forebay.api.cli.common import (
    EXIT_FAILED,
    Connect,
    dataset_names,
    json_option,
    print_json,
)
from forebay.schemas.names import printable
from forebay.schemas.status import Overview

# Less than this is only work in progress.
_WORRYING_LAG, _WORRYING_SECONDS = 1000, 30


@click.command()
@json_option
@click.pass_obj
def status(connect: Connect, as_json: bool) -> None:
    """List all that needs a person. It exits 1 if anything does."""
    with connect() as client:
        overview = client.status()
    concerns = _concerns(overview)
    if as_json:
        print_json(overview)
    else:
        click.echo("\n".join(report.columns(concerns)) or "Nothing needs a person.")
        if overview.health and overview.health.lag:
            lag = ", ".join(f"{count:,} {topic}" for topic, count in overview.health.lag.items())
            click.echo(f"Lag: {lag}")
    sys.exit(EXIT_FAILED if concerns else 0)


def _concerns(overview: Overview) -> list[tuple[str, str, str]]:
    concerns = [
        ("waiting", each.dataset, f"{each.title}: {' '.join(hold.message for hold in each.holds)}")
        for each in overview.waiting
    ]
    concerns += [
        ("failed", e.dataset, f"{e.title}: {e.error.message}") for e in overview.failed if e.error
    ]
    concerns += [
        ("late", e.dataset, f"A file was due {report.local_time(e.due_at)}.") for e in overview.late
    ]
    concerns += [
        ("failed", j.name, f"job {j.id}: {j.error.message}")
        for j in overview.failed_jobs
        if j.error
    ]
    concerns += [
        ("stale", name, "Rows that it was built on are gone. Run it.") for name in overview.stale
    ]
    concerns += [("behind", name, error.message) for name, error in overview.behind_log.items()]
    if health := overview.health:
        troubles = {
            f"{health.unowned_partitions} partitions have no worker.": health.unowned_partitions,
            "Kafka does not answer.": health.lag is None,
            "The workers are falling behind.": sum((health.lag or {}).values()) > _WORRYING_LAG,
            "Events are not reaching Kafka.": health.outbox_age_seconds > _WORRYING_SECONDS,
        }
        concerns += [("service", "", words) for words, holds in troubles.items() if holds]
    return concerns


@click.command()
@click.argument("dataset", default="*", shell_complete=dataset_names)
@click.option("--type", "kind", default="*", help="Such as 'forebay.load.*'.")
@click.option("--follow", "-f", is_flag=True, help="Print new events as they happen.")
@click.option("--after", help="An id that was printed, or start.")
@json_option
@click.pass_obj
def events(
    connect: Connect, dataset: str, kind: str, follow: bool, after: str | None, as_json: bool
) -> None:
    """Print the events so far, or with --follow, those from now on."""
    with connect() as client:
        start = after or (None if follow else "start")
        for position, event in client.events(
            dataset=dataset, type=kind, after=start, follow=follow
        ):
            if as_json:
                print_json(event)
            else:
                about = event["data"].get("execution") or ""
                parts = (event["time"], event["subject"], event["type"], about, position)
                click.echo(printable("  ".join(filter(None, parts))))
