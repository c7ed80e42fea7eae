"""The other ways in, against curl."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tusclient.client import TusClient

from forebay import Client
from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench, in_turns, seconds_of
from tests.benchmarks.browsing import signed_in
from tests.benchmarks.report import Line, spread


def _command(bench: Bench, *arguments: object) -> None:
    """With the start of the process, as a user of the local stack has it."""
    environment = {**os.environ, "FOREBAY_DATA_DIR": str(bench.stack.folder)}
    # An installed package has its bytecode, whatever this shell says about writing any.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    environment["PYTHONPYCACHEPREFIX"] = str(bench.stack.folder / "bytecode")
    call = [Path(sys.executable).with_name("forebay"), *map(str, arguments)]
    subprocess.run(call, env=environment, check=True, capture_output=True)


def clients(bench: Bench) -> Iterator[Line]:
    info, small = bench.info, inputs.small()
    client = Client(info.url, info.token)
    tus = TusClient(f"{info.url}/v1/uploads", {"Authorization": f"Bearer {info.token}"})

    def by_tuspy(file: Path, dataset: str) -> float:
        def upload() -> None:
            uploader = tus.uploader(str(file), metadata={"dataset": dataset})
            uploader.upload()
            client.execution(uploader.url.rpartition("/")[2], wait=100)

        return seconds_of(upload)

    def by_console(file: Path, dataset: str) -> float:
        """From pressing Start, in a dataset whose first file has loaded."""
        page.goto(f"{info.url}/console/ingest?dataset={dataset}")
        page.set_input_files("[type=file]", file)
        page.get_by_text("No major issues").wait_for()
        started = time.perf_counter()
        page.get_by_role("button", name="Start").dispatch_event("click")
        page.wait_for_function(
            "() => document.querySelector('h1 + * .badge')?.textContent == 'Loaded'"
        )
        return time.perf_counter() - started

    def by_landing(file: Path, dataset: str) -> float:
        (folder := bench.stack.folder / "landing" / dataset).mkdir()
        shutil.copy(file, folder)
        client.sources.save(dataset, {"landing": dataset, "settle": "1s"})
        client.stages.save(dataset, {"kind": "store", "source": dataset})
        time.sleep(1)
        bench.settle()
        seconds = seconds_of(client.stages.run, dataset)
        shutil.rmtree(folder)
        return seconds

    ways = {
        "curl": lambda file, dataset: bench.curl(file, dataset, f"filename={file.name}")[0],
        "multipart": lambda file, dataset: bench.curl(file, dataset, form=True)[0],
        "tuspy": by_tuspy,
        "`forebay load`": lambda file, name: seconds_of(_command, bench, "load", file, "-d", name),
        "the Python client": lambda file, dataset: seconds_of(client.load, file, dataset),
        "the console": by_console,
        "the landing folder": by_landing,
    }
    seconds = {(way, file): [] for way in ways for file in (small, inputs.lineitem())}
    _command(bench, "history")
    with signed_in(client) as page:
        for run in range(bench.runs):
            for (way, file), taken in in_turns(seconds, run):
                client.load(inputs.first_rows(small, 20), dataset := bench.new_name())
                bench.settle()
                taken.append(ways[way](file, dataset))
                execution = next(client.history(dataset))
                assert execution.status == "loaded" and execution.rows.good >= 1000, execution
                bench.drop(execution.table)
    for way in ways:
        large, brief = seconds[way, inputs.lineitem()], 1000 * median(seconds[way, small])
        ratio = median(large) / median(seconds["curl", inputs.lineitem()])
        result = f"lineitem {spread(large)}, {ratio:.2f}× curl's time; 1,000 rows {brief:.0f} ms"
        yield Line(f"By {way}", result, *(("1.2×", ratio <= 1.2) if way != "curl" else ()))

    answers = []
    for _ in range(2 * bench.runs):
        started = time.perf_counter()
        _command(bench, "history")
        answers.append(time.perf_counter() - started)
    yield Line("`forebay history`", spread(answers), "0.4 s", median(answers) < 0.4)
