"""A dataset with 10,000 loads and 10 million rows, and a file with a million rejects."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from forebay import Client
from forebay.schemas.settings import Settings
from tests.benchmarks import inputs
from tests.benchmarks.admission import PLAIN
from tests.benchmarks.bench import Bench
from tests.benchmarks.browsing import signed_in
from tests.benchmarks.report import Line, memory_line
from tests.benchmarks.small_files import post_small
from tests.support.installation import Installation

# Follows a link as a user would, and gives the milliseconds until the page shows its data.
_VISIT = """async ([address, selector]) => {
    const started = performance.now();
    history.pushState(null, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
    do await new Promise((resolve) => setTimeout(resolve, 2));
    while (!document.querySelector(selector));
    document.body.offsetHeight;
    return performance.now() - started;
}"""
_WHOLE = "#app[aria-busy=false]"


def _against_the_first(bench: Bench, full: str) -> Line:
    """In turns with an empty installation, as a cost may grow with all datasets' history."""
    with (
        bench.http() as http,
        TemporaryDirectory() as folder,
        Installation(bench.stack, Path(folder), show_log=False) as installation,
    ):
        empty = installation.start(partitions=Settings().partitions).http
        bench.settle()
        pairs = [(post_small(http, full), post_small(empty, full)) for _ in range(60)]
    late, early = (1000 * median(each) for each in zip(*pairs, strict=True))
    result = f"{late:.0f} ms against {early:.0f} ms: {late / early:.2f}×"
    return Line(
        "A load after 10,000, against the first 60", result, "1.2×, goal 1×", late <= 1.2 * early
    )


def crowded(bench: Bench) -> Iterator[Line]:
    full = bench.new_name()
    with bench.http() as http, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: post_small(http, full), range(10_000)))
    yield _against_the_first(bench, full)

    file = inputs.lineitem_changed(
        "ugly", lambda n, row: [*row[:4], "ten", *row[5:]] if n % 100_000 else row[:-3]
    )
    with bench.peak_memory() as samples:
        taken, ugly = bench.curl(file, bench.define(PLAIN), "max_rejects=2000000", status="failed")
    yield memory_line("lineitem with every row rejected", samples, taken)
    bench.settle()
    pages = {
        "overview": ("", _WHOLE),
        "activity": ("activity", _WHOLE),
        "history": (f"datasets/{full}", _WHOLE),
        "history by process": (f"datasets/{full}?process_id=none", _WHOLE),
        "rows": (f"datasets/{full}?tab=rows", _WHOLE),
        "first field's analysis": (f"datasets/{full}?tab=fields", ".tiles .chart"),
        "all 16 fields": (f"datasets/{full}?tab=fields", _WHOLE),
        "failures": (f"executions/{ugly['id']}?step=validation", _WHOLE),
        "details": (f"executions/{ugly['id']}?step=details", _WHOLE),
    }
    times = {name: [] for name in pages}
    with signed_in(Client(bench.info.url, bench.info.token)) as page:
        for _ in range(5):
            for name, (address, selector) in pages.items():
                page.evaluate(_VISIT, ["/console/access", _WHOLE])
                time.sleep(0.1)
                times[name].append(page.evaluate(_VISIT, [f"/console/{address}", selector]))
    result = ", ".join(f"{name} {median(each):.0f}" for name, each in times.items())
    slowest = max(median(each) for name, each in times.items() if name != "all 16 fields")
    yield Line(
        "Console pages with all that, in ms", result, "200 ms to its first data", slowest < 200
    )
    bench.drop(f"data.{full}")
