"""The other ways in, against curl."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from tusclient.client import TusClient

from forebay import Client
from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench, in_turns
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
    file, info = inputs.lineitem(), bench.info
    client = Client(info.url, info.token)
    tus = TusClient(f"{info.url}/v1/uploads", {"Authorization": f"Bearer {info.token}"})

    def by_tuspy(dataset: str) -> None:
        uploader = tus.uploader(str(file), metadata={"dataset": dataset})
        uploader.upload()
        client.execution(uploader.url.rpartition("/")[2], wait=100)

    def by_curl(dataset: str) -> None:
        url = f"{info.url}/v1/datasets/{dataset}/files?filename={file.name}"
        token = f"Authorization: Bearer {info.token}"
        call = ["curl", "-sf", "--noproxy", "*", "-H", token, "--data-binary", f"@{file}", url]
        subprocess.run(call, check=True, capture_output=True)

    ways = {
        "curl": by_curl,
        "tuspy": by_tuspy,
        "`forebay load`": lambda dataset: _command(bench, "load", file, "-d", dataset),
        "the Python client": lambda dataset: client.load(file, dataset),
    }
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    for run in range(1 + bench.runs):  # the first is a warm-up
        for way, load in in_turns(ways, run):
            dataset = bench.new_name()
            bench.settle()
            started = time.perf_counter()
            load(dataset)
            seconds[way] += [time.perf_counter() - started] * bool(run)
            [execution] = client.history(dataset)
            assert execution.status == "loaded", execution
            bench.drop(execution.table)
    for way in list(ways)[1:]:
        ratio = median(seconds[way]) / median(seconds["curl"])
        result = (
            f"{spread(seconds[way])} against {spread(seconds['curl'])}: {ratio:.2f}× curl's time"
        )
        yield Line(f"lineitem by {way}", result, "1.2×", ratio <= 1.2)

    answers = []
    for _ in range(2 * bench.runs):
        started = time.perf_counter()
        _command(bench, "history")
        answers.append(time.perf_counter() - started)
    yield Line("`forebay history`", spread(answers), "0.4 s", median(answers) < 0.4)
