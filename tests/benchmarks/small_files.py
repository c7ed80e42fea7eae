"""Files of 1,000 rows: one at a time, beside a large load, and from many producers."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import quantiles

from forebay.schemas.settings import Settings
from forebay.streams.log.topics import Topics
from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench
from tests.benchmarks.report import Line

_FILES = count(1)


def post_small(http, dataset: str) -> float:
    """Each is another file, by its first order key."""
    header, _, rows = inputs.small().read_bytes().partition(b"\n1,")
    content = b"%b\n%d,%b" % (header, next(_FILES), rows)
    started = time.perf_counter()
    answer = http.post(f"/v1/datasets/{dataset}/files", content=content)
    seconds = time.perf_counter() - started
    assert answer.json()["rows"]["inserted"] == 1000, answer.text
    return seconds


def _percentiles(seconds: list[float]) -> tuple[float, float, str]:
    middle, slowest = (
        1000 * quantiles(seconds, n=100, method="inclusive")[cut] for cut in (49, 98)
    )
    return middle, slowest, f"median {middle:.0f} ms, 99th percentile {slowest:.0f} ms"


def small_file(bench: Bench) -> Iterator[Line]:
    dataset = bench.new_name()
    bench.settle()
    with bench.http() as http:
        middle, slowest, result = _percentiles([post_small(http, dataset) for _ in range(350)][50:])
    yield Line(
        "1,000 rows, post to answer",
        result,
        "50 and 150 ms, goal 20 and 50",
        middle <= 50 and slowest <= 150,
    )


def beside_a_large_file(bench: Bench) -> Iterator[Line]:
    file, large, partition_of = (
        inputs.lineitem(scale=2),
        bench.new_name(),
        Topics(Settings()).partition_of,
    )
    small = next(
        name for name in iter(bench.new_name, None) if partition_of(name) == partition_of(large)
    )
    seconds = []
    with bench.http() as http, ThreadPoolExecutor(1) as pool:
        post_small(http, small)
        loading = pool.submit(bench.curl, file, large)
        while not list(http.get("/v1/executions?status=running").json()["items"]):
            time.sleep(0.05)
        while not loading.done():
            seconds.append(post_small(http, small))
            time.sleep(0.2)
    bench.drop(loading.result()[1]["table"])
    _, slowest, result = _percentiles(seconds)
    yield Line(
        "The same, beside 1.5 GB in its partition", result, "500 ms, goal 100", slowest <= 500
    )


def many_producers(bench: Bench) -> Iterator[Line]:
    datasets, each = [bench.new_name() for _ in range(20)], 25
    with bench.http() as http, ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda name: post_small(http, name), datasets))
        bench.settle()
        before, started = bench.cpu_seconds(), time.perf_counter()
        list(
            pool.map(lambda n: [post_small(http, datasets[n % 20]) for _ in range(each)], range(50))
        )
        rate = 50 * each / (time.perf_counter() - started)
    yield Line(
        "Such files a second: 50 producers, 20 datasets", f"{rate:.0f}", "60, goal 150", rate >= 60
    )
    used = (
        f"{part} {1000 * (now - before[part]) / (50 * each):.1f}"
        for part, now in bench.cpu_seconds().items()
    )
    yield Line("CPU milliseconds for each of those", ", ".join(used))
    bench.drop(*(f"data.{name}" for name in datasets))
