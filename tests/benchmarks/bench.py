"""A fresh local stack, and the ways of loading a file into it that the benchmark times."""

import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
from msgspec.structs import replace

from forebay.compose.local.stack import LocalStack
from forebay.schemas.settings import Settings


class Bench:
    def __init__(self, stack: LocalStack, runs: int) -> None:
        self.stack = stack
        self.runs = runs
        self._numbers = count()

    @property
    def info(self):
        return self.stack.info()

    def http(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self.info.token}"}
        return httpx.Client(base_url=self.info.url, headers=headers, timeout=600, trust_env=False)

    def new_name(self) -> str:
        return f"bench_{next(self._numbers)}"

    def psql(self, *commands: str) -> str:
        options = [part for command in commands for part in ("--command", command)]
        program = self.stack.postgres_program("psql")
        call = [program, self.info.postgres_dsn, "-XAtq", "--set=ON_ERROR_STOP=1", *options]
        return subprocess.run(call, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def settle(self) -> None:
        """So that no run pays for writing out the one before it."""
        self.psql("CHECKPOINT")
        os.sync()

    def curl(
        self, file: Path, dataset: str, query: str = "", status: str = "loaded", form: bool = False
    ) -> tuple[float, dict]:
        """Seconds from connecting to the answer, which follows the commit; and the execution."""
        self.settle()
        info = self.info
        call = [
            *("curl", "--silent", "--show-error", "--noproxy", "*"),
            *("--header", f"Authorization: Bearer {info.token}", "--write-out", "\n%{time_total}"),
            *(("--form", f"file=@{file}") if form else ("-XPOST", "-T", file)),
            *("--header", "Expect:"),
            f"{info.url}/v1/datasets/{dataset}/files?wait=600&{query}",
        ]
        answer = subprocess.run(call, stdout=subprocess.PIPE, text=True, check=False).stdout
        body, _, seconds = answer.rpartition("\n")
        execution = json.loads(body).get("execution") or json.loads(body)
        assert execution["status"] == status, body
        return float(seconds), execution

    @contextmanager
    def peak_memory(self) -> Iterator[list[float]]:
        """The resident megabytes of the API and the worker together, sampled every 20 ms."""
        processes = [psutil.Process(pid) for pid in self.info.pids.service]
        samples: list[float] = []
        done = threading.Event()

        def sample() -> None:
            while not done.wait(0.02):
                samples.append(sum(process.memory_info().rss for process in processes) / 1e6)

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            yield samples
        finally:
            done.set()
            sampler.join()

    def cpu_seconds(self) -> dict[str, float]:
        """What each part has used so far."""
        pids = self.info.pids
        parts = dict(
            zip(
                ("API", "worker", "Kafka", "PostgreSQL"),
                (*pids.service, *pids.kafka, *pids.postgres),
                strict=True,
            )
        )

        def used(pid: int) -> float:
            first, seconds = psutil.Process(pid), 0.0
            for process in (first, *first.children()):
                with suppress(psutil.NoSuchProcess):
                    seconds += sum(process.cpu_times()[:4])
            return seconds

        return {name: used(pid) for name, pid in parts.items()}

    def define(self, definition: dict) -> str:
        with self.http() as http:
            return (
                http.put(f"/v1/datasets/{self.new_name()}", json=definition)
                .raise_for_status()
                .json()["name"]
            )

    def schema_of(self, dataset: str) -> dict:
        with self.http() as http:
            return http.get(f"/v1/datasets/{dataset}").json()["schema"]

    def timed(self, *commands: str, settled: bool = False) -> float:
        """Seconds for the commands, by psql's own clock."""
        if not settled:
            self.settle()
        output = self.psql(r"\timing on", *commands)
        return sum(map(float, re.findall(r"Time: ([\d.]+) ms", output))) / 1000

    def columns(self, table: str) -> str:
        """The table's own columns, without Forebay's two."""
        return self.psql(
            "SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute "
            f"WHERE attrelid = '{table}'::regclass AND attnum > 0 "
            "AND attname NOT IN ('_load', '_line')"
        )

    def empty_twin(self, table: str) -> str:
        twin = self.new_name()
        self.psql(
            f"CREATE TABLE public.{twin} AS SELECT {self.columns(table)} FROM {table} LIMIT 0"
        )
        return f"public.{twin}"

    def check_same_values(self, table: str, other: str) -> None:
        """Rows are compared as text, so 1.5 would differ from 1.50."""
        one, two = (f"SELECT ROW({self.columns(t)})::text FROM {t}" for t in (table, other))
        different = self.psql(
            "SET work_mem = '1GB'",
            f"SELECT count(*) FROM (({one} EXCEPT ALL {two}) "
            f"UNION ALL ({two} EXCEPT ALL {one})) AS d",
        )
        assert different == "0", f"{different} rows differ between {table} and {other}"

    def drop(self, *tables: str) -> None:
        """Or autovacuum would work on them during a later run."""
        self.psql(f"DROP TABLE {', '.join(tables)}")


@contextmanager
def fresh_bench(runs: int) -> Iterator[Bench]:
    with TemporaryDirectory(prefix="forebay-benchmark-") as folder:
        stack = LocalStack(
            replace(Settings.from_environment(os.environ), data_dir=folder, port=None)
        )
        try:
            stack.start()
            yield Bench(stack, runs)
        finally:
            stack.stop()


def seconds_of(work, *arguments, **options) -> float:
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def in_turns(cases: dict, run: int) -> list:
    """Each run starts with another case, so that nothing periodic always falls on the same one."""
    items = list(cases.items())
    return items[run % len(items) :] + items[: run % len(items)]
