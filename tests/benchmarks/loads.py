"""How fast plain loads are, and how much memory they take."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench, in_turns
from tests.benchmarks.report import Line, memory_line, spread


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


def last_byte(bench: Bench) -> Iterator[Line]:
    """A sender of 25 MB/s. `\\copy` can start only when the file is whole."""
    file, ours, theirs, sent_at = inputs.lineitem(), [], [], 0.0

    def paced() -> Iterator[bytes]:
        nonlocal sent_at
        started = time.perf_counter()
        with file.open("rb") as opened:
            while piece := opened.read(250_000):
                time.sleep(max(started + opened.tell() / 25e6 - time.perf_counter(), 0))
                sent_at = time.perf_counter()
                yield piece

    with bench.http() as http:
        for _ in range(bench.runs):
            bench.settle()
            answer = http.post(f"/v1/datasets/{bench.new_name()}/files", content=paced())
            ours.append(time.perf_counter() - sent_at)
            table = answer.raise_for_status().json()["table"]
            twin = bench.empty_twin(table)
            bench.drop(table)
            theirs.append(bench.timed(rf"\copy {twin} FROM '{file}' (FORMAT csv, HEADER)"))
            bench.drop(twin)
    ratio = median(theirs) / median(ours)
    result = f"{1000 * median(ours):.0f} ms against {spread(theirs)}: {ratio:.0f}× as fast"
    yield Line(r"Last byte to queryable, against `\copy`", result, "8×, goal 20×", ratio >= 8)


def large_file(bench: Bench) -> Iterator[Line]:
    """In a service that has just started, so that its memory is this file's."""
    bench.stack.stop()
    bench.stack.start()
    usual = []
    for _ in range(3):
        seconds, execution = bench.curl(inputs.lineitem(), bench.new_name())
        usual.append(seconds)
        bench.drop(execution["table"])
    with bench.peak_memory() as samples:
        seconds, execution = bench.curl(inputs.lineitem(scale=2), bench.new_name())
    bench.drop(execution["table"])
    ratio = seconds / median(usual)
    result = f"{seconds:.1f} s against {spread(usual)}: {ratio:.1f}× the time"
    yield Line("Ten times lineitem: time", result, "11×, goal 10×", ratio <= 11)
    yield Line(
        "Ten times lineitem: memory",
        f"{max(samples):.0f} MB",
        "500 MB, goal 300 MB",
        max(samples) <= 500,
    )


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
