"""The benchmark: `python -m tests.benchmarks [MEASURE]...`. Prints a Markdown table."""

import os
import platform
import sys

import click

from tests.benchmarks import admission, clients, loads, pipelines, undoing
from tests.benchmarks.bench import fresh_bench

# Each yields lines of the report.
USUAL = (
    *(loads.against_copy, loads.small_file, loads.formats, loads.large_file),
    *(admission.rules_and_rejects, admission.only_rejects, admission.upserts, loads.warm_start),
    *(undoing.rollback, undoing.latest_rollback, undoing.replay, clients.clients),
    pipelines.stages,
)
MEASURES = {measure.__name__: measure for measure in (*USUAL, loads.large_formats)}


@click.command()
@click.argument("measures", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option("--runs", default=5, show_default=True, help="Timed runs of each load.")
def benchmark(measures, runs):
    missed = False
    with fresh_bench(runs) as bench:
        server = bench.psql("SHOW server_version").split()[0]
        machine = f"{os.cpu_count()} {platform.machine()} cores"
        print(f"{machine}, Python {platform.python_version()}, PostgreSQL {server}, {runs} runs\n")
        print("| Measure | Result | Target |\n|---|---|---|")
        for name in measures or [measure.__name__ for measure in USUAL]:
            for line in MEASURES[name](bench):
                verdict = {None: "", True: ": met", False: ": **missed**"}[line.met]
                print(f"| {line.measure} | {line.result} | {line.target}{verdict} |", flush=True)
                missed |= line.met is False
    sys.exit(missed)


benchmark()
