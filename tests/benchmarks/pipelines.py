"""What a stage adds to its own work, and what an incremental run costs."""

from collections.abc import Iterator
from statistics import median

from forebay import Client
from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench, seconds_of
from tests.benchmarks.report import Line

_TIMES = 20


def stages(bench: Bench) -> Iterator[Line]:
    client, rows = (
        Client(bench.info.url, bench.info.token),
        inputs.first_rows(inputs.lineitem(), 1000),
    )
    views = {}
    for size, first in (("small", rows), ("large", inputs.lineitem())):
        source, view = bench.new_name(), bench.new_name()
        client.load(first, source)
        recipe = {
            "kind": "view",
            "input": source,
            "where": "l_orderkey < 100000",
            "incremental": True,
        }
        client.stages.save(view, recipe)
        client.stages.run(view)
        views[size] = source, view
    bench.settle()

    runs, loads = {size: [] for size in views}, []
    for _ in range(_TIMES):
        for size, (source, view) in views.items():
            loads.append(seconds_of(client.load, rows, source, force=True))
            runs[size].append(seconds_of(client.stages.run, view))
            assert next(client.history(view)).rows.inserted == 1000
    small, large, load = (1000 * median(each) for each in (*runs.values(), loads))
    result = (
        f"{large:.0f} ms beside 1.2 million rows, {small:.0f} ms beside 1,000: {large / small:.2f}×"
    )
    yield Line("An incremental run of 1,000 new rows", result, "1.25×", large / small <= 1.25)
    result = f"{small - load:.0f} ms more than posting its rows, which takes {load:.0f} ms"
    yield Line("What a stage adds, with its query", result, "200 ms", small - load < 200)
    bench.drop(*(client.dataset(name).table for pair in views.values() for name in pair))
