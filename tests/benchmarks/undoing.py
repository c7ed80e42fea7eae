"""What undoing a load and replaying the log cost."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

import httpx

from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench, fresh_bench
from tests.benchmarks.report import Line, spread


def _timed(http: httpx.Client, path: str, **request) -> tuple[float, dict]:
    started = time.perf_counter()
    answer = http.post(path, **request).raise_for_status().json()
    return time.perf_counter() - started, answer


def _undo(http: httpx.Client, execution: dict) -> float:
    return _timed(http, f"/v1/executions/{execution['id']}/rollback?wait=600")[0]


def rollback(bench: Bench) -> Iterator[Line]:
    loads, undos = [], []
    with bench.http() as http:
        for _ in range(bench.runs):
            seconds, execution = bench.curl(inputs.lineitem(), bench.new_name())
            loads.append(seconds)
            bench.settle()
            undos.append(_undo(http, execution))
            assert bench.psql(f"SELECT count(*) FROM {execution['table']}") == "0"
            bench.drop(execution["table"])
    ratio = median(undos) / median(loads)
    result = f"{spread(undos)} against {spread(loads)}: {ratio:.2f}× the load's time"
    yield Line("Undoing lineitem's append", result, "under 0.5×", ratio < 0.5)


def _small_file(number: int, mode: str) -> str:
    """1,000 rows. In an upsert, half of them change rows of the file before."""
    first = number * (500 if mode == "upsert" else 1000)
    return "id,file,note\n" + "".join(
        f"{n},{number},row {n} of it\n" for n in range(first, first + 1000)
    )


def _small_dataset(bench: Bench, mode: str) -> str:
    fields = [
        {"name": "id", "type": "integer"},
        {"name": "file", "type": "integer"},
        {"name": "note"},
    ]
    return bench.define({"fields": fields, "primaryKey": ["id"] * (mode == "upsert")})


def latest_rollback(bench: Bench) -> Iterator[Line]:
    """Two datasets in turns: one with 10 live loads beneath the latest, and one with 1,000."""
    with bench.http() as http:
        for mode in ("append", "upsert"):
            paths = {
                n: f"/v1/datasets/{_small_dataset(bench, mode)}/files?mode={mode}"
                for n in (10, 1000)
            }
            for loads, path in paths.items():
                for number in range(loads):
                    _timed(http, path, content=_small_file(number, mode))
            seconds: dict[int, list[float]] = {loads: [] for loads in paths}
            for _ in range(4 * bench.runs):
                for loads, path in paths.items():
                    execution = _timed(http, path, content=_small_file(loads, mode))[1]
                    seconds[loads].append(_undo(http, execution))
            few, many = (1000 * median(each) for each in seconds.values())
            result = f"{many:.0f} ms against {few:.0f} ms: {many / few:.2f}×"
            yield Line(
                f"Undoing the latest {mode}, after 1,000 loads and 10",
                result,
                "1.25×",
                many < 1.25 * few,
            )


def replay(bench: Bench) -> Iterator[Line]:
    """In stacks of their own, into an erased database. The command's start is in its time."""

    def large(own: Bench, _: httpx.Client) -> float:
        return sum(own.curl(inputs.lineitem(), own.new_name())[0] for _ in range(bench.runs))

    def small(own: Bench, http: httpx.Client) -> float:
        paths = {
            m: f"/v1/datasets/{_small_dataset(own, m)}/files?mode={m}" for m in ("append", "upsert")
        }
        files = ((path, _small_file(n, mode)) for n in range(200) for mode, path in paths.items())
        return sum(_timed(http, path, content=file)[0] for path, file in files)

    for label, load in (
        (f"lineitem {bench.runs} times", large),
        ("200 small appends and 200 upserts", small),
    ):
        with fresh_bench(bench.runs) as own:
            with own.http() as http:
                loading = load(own, http)
            own.stack.stop()
            own.stack.start(service=False)
            own.psql("SET client_min_messages = warning", "DROP SCHEMA forebay, data CASCADE")
            own.settle()
            environment = {**os.environ, **own.stack.service_environment()}
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "forebay", "replay"],
                env=environment,
                check=True,
                capture_output=True,
            )
            seconds = time.perf_counter() - started
        result = (
            f"{seconds:.1f} s against {loading:.1f} s: {seconds / loading:.2f}× the loads' time"
        )
        yield Line(f"Replaying {label}", result, "1×", seconds <= loading)
