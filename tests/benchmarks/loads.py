"""How fast plain loads are, and how much memory they take."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench, in_turns
from tests.benchmarks.report import Line, memory_line, spread


def against_copy(bench: Bench) -> Iterator[Line]:
    """New datasets with inferred types, in turns with `psql \\copy` into the same column types."""
    # In flights, NA is a missing number, but a value in the text column.
    files = {"lineitem": "", "flights": ", NULL 'NA', FORCE_NOT_NULL (tailnum)"}
    for name, options in files.items():
        file: Path = getattr(inputs, name)()
        ours, theirs = [], []
        for run in range(1 + bench.runs):  # the first is a warm-up, and checks the values
            seconds, execution = bench.curl(file, bench.new_name())
            table = execution["table"]
            twin = bench.empty_twin(table)
            if run:
                bench.drop(table)
            copied = bench.timed(rf"\copy {twin} FROM '{file}' (FORMAT csv, HEADER{options})")
            if run:
                ours.append(seconds)
                theirs.append(copied)
            else:
                bench.check_same_values(table, twin)
                bench.drop(table)
            bench.drop(twin)
        ratio = median(theirs) / median(ours)
        target = ("at least 1×", ratio >= 1) if name == "lineitem" else ("", None)
        result = f"{spread(ours)} against {spread(theirs)}: {ratio:.2f}× as fast"
        yield Line(rf"{name}, against `psql \copy`", result, *target)


def formats(bench: Bench) -> Iterator[Line]:
    """lineitem in other forms, in turns with the clean CSV."""
    files = {"CSV": inputs.lineitem()} | {form: inputs.lineitem_as(form) for form in inputs.WRITERS}
    seconds: dict[str, list[float]] = {form: [] for form in files}
    sums = set()
    for run in range(bench.runs):
        for form, file in in_turns(files, run):
            taken, execution = bench.curl(file, bench.new_name())
            seconds[form].append(taken)
            totals = "count(*), sum(l_extendedprice), max(l_shipdate), min(l_shipinstruct)"
            sums.add(bench.psql(f"SELECT {totals} FROM {execution['table']}"))
            bench.drop(execution["table"])
    assert len(sums) == 1, sums
    for form in inputs.WRITERS:
        ratio = median(seconds[form]) / median(seconds["CSV"])
        name = f"lineitem as {form} ({files[form].stat().st_size / 1e6:.0f} MB)"
        yield Line(name, f"{spread(seconds[form])}: {ratio:.2f}× the CSV's time", "2×", ratio <= 2)


def small_file(bench: Bench) -> Iterator[Line]:
    rows, dataset, seconds = inputs.first_rows(inputs.lineitem(), 1000), bench.new_name(), []
    with bench.http() as http:
        for number in range(220):
            started = time.perf_counter()
            # Blank lines make each file different from the last, and change nothing else.
            answer = http.post(f"/v1/datasets/{dataset}/files", content=rows + b"\n" * number)
            seconds.append(time.perf_counter() - started)
            assert answer.json()["rows"]["inserted"] == 1000, answer.text
    middle, slowest = (1000 * quantiles(seconds[20:], n=100)[cut] for cut in (49, 98))
    result = f"median {middle:.0f} ms, 99th percentile {slowest:.0f} ms"
    yield Line("1,000 rows, post to answer", result, "median 100 ms", middle <= 100)


def large_file(bench: Bench) -> Iterator[Line]:
    yield _memory(bench, "CSV", inputs.lineitem(scale=2))


def large_formats(bench: Bench) -> Iterator[Line]:
    """Needs some 30 GB of disk, so it runs only when it is named."""
    for form in inputs.WRITERS:
        yield _memory(bench, form, inputs.lineitem_as(form, scale=2))


def _memory(bench: Bench, form: str, file: Path) -> Line:
    with bench.peak_memory() as samples:
        seconds, execution = bench.curl(file, bench.new_name())
    bench.drop(execution["table"])
    return memory_line(f"Ten times lineitem, as {form}", samples, seconds)


def warm_start(bench: Bench) -> Iterator[Line]:
    seconds = []
    for _ in range(3):
        bench.stack.stop()
        started = time.perf_counter()
        bench.stack.start()
        seconds.append(time.perf_counter() - started)
    yield Line("Warm start of the local stack", spread(seconds), "10 s", median(seconds) < 10)
