"""The benchmark: `python -m tests.benchmarks [MEASURE]...`. Prints a Markdown table."""

import os
import platform
import sys
from pathlib import Path

import click

from forebay.compose.local import conda
from forebay.compose.local.folders import cache_folder
from forebay.schemas.settings import Settings
from tests.benchmarks import (
    admission,
    clients,
    crowded,
    loads,
    peers,
    pipelines,
    shapes,
    small_files,
    undoing,
)
from tests.benchmarks.bench import fresh_bench
from tests.benchmarks.report import chart

# Each yields lines of the report.
HEADLINE = (
    *(peers.peers, loads.last_byte, small_files.small_file, small_files.beside_a_large_file),
    *(small_files.many_producers, loads.large_file, crowded.crowded),
)
WIDTH = (
    *(shapes.shapes, shapes.packings, shapes.write_modes, shapes.reading_back, loads.formats),
    *(clients.clients, admission.rules_and_rejects, admission.upserts, pipelines.stages),
    *(undoing.rollback, undoing.latest_rollback, undoing.replay, loads.warm_start),
)
MEASURES = {each.__name__: each for each in (*HEADLINE, *WIDTH, loads.large_formats)}


@click.command()
@click.argument("measures", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option("--runs", default=3, show_default=True, help="Timed runs of each load.")
@click.option(
    "--postgres", default=18, show_default=True, help="From conda-forge. 0 is the machine's own."
)
@click.option("--chart", "chart_file", type=Path, help="Draw the peers into this SVG file.")
def benchmark(measures, runs, postgres, chart_file):
    if postgres:
        cache = cache_folder(Settings.from_environment(os.environ))
        programs = conda.install("postgresql", postgres, cache, needed=f"PostgreSQL {postgres}")
        os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    lines = []
    with fresh_bench(runs) as bench:
        server = bench.psql("SHOW server_version").split()[0]
        machine = f"{os.cpu_count()} {platform.machine()} cores"
        print(f"{machine}, Python {platform.python_version()}, PostgreSQL {server}, {runs} runs\n")
        print("| Measure | Result | Target |\n|---|---|---|")
        for measure in map(MEASURES.get, measures) if measures else (*HEADLINE, *WIDTH):
            for line in measure(bench):
                verdict = {None: "", True: ": met", False: ": **missed**"}[line.met]
                print(f"| {line.measure} | {line.result} | {line.target}{verdict} |", flush=True)
                lines.append(line)
    if chart_file:
        chart_file.write_text(chart([line.bar for line in lines if line.bar]))
    sys.exit(any(line.met is False for line in lines))


benchmark()
