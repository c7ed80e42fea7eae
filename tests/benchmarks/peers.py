"""Forebay and its peers, in turns, into one server. Each peer gets a table with Forebay's types."""

import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.csv

from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench, in_turns, seconds_of
from tests.benchmarks.report import Line, spread

COPY, DUCKDB, DLT, PGLOADER = r"`psql \copy`", "DuckDB", "dlt", "pgloader"
# For each PostgreSQL type that the two files have: DuckDB's, and Arrow's.
_TYPES = {
    "bigint": ("BIGINT", pa.int64()),
    "numeric": ("DECIMAL(15, 2)", pa.decimal128(15, 2)),
    "text": ("VARCHAR", pa.string()),
    "date": ("DATE", pa.date32()),
    "timestamp with time zone": ("TIMESTAMPTZ", pa.timestamp("us", "UTC")),
}


class Peers:
    """Each method loads the file into an empty table, and returns the seconds that it took."""

    def __init__(self, bench: Bench, file: Path, loaded: str, scratch: Path) -> None:
        self._bench, self._file, self._scratch = bench, file, scratch
        self.pattern = bench.empty_twin(loaded)
        described = bench.psql(
            "SELECT attname, atttypid::regtype FROM pg_attribute "
            f"WHERE attrelid = '{self.pattern}'::regclass AND attnum > 0 ORDER BY attnum"
        )
        self._types = dict(line.split("|") for line in described.splitlines())
        # In flights, NA is a missing number, but a value in the text column.
        self._csv = "FORMAT csv" + ", NULL 'NA', FORCE_NOT_NULL (tailnum)" * (
            "tailnum" in self._types
        )
        values = f"SELECT {bench.columns(loaded)} FROM {loaded}"
        bench.psql(rf"\copy ({values}) TO '{scratch}/binary' (FORMAT binary)")
        rows = file.read_bytes().splitlines(keepends=True)[1:]
        for half in (0, 1):
            (scratch / str(half)).write_bytes(b"".join(rows[half::2]))

    def copy(self, table: str) -> float:
        return self._bench.timed(rf"\copy {table} FROM '{self._file}' ({self._csv}, HEADER)")

    def floor(self, table: str) -> float:
        return self._bench.timed(rf"\copy {table} FROM '{self._scratch}/binary' (FORMAT binary)")

    def split(self, table: str) -> float:
        halves = [rf"\copy {table} FROM '{self._scratch}/{half}' ({self._csv})" for half in (0, 1)]
        with ThreadPoolExecutor(2) as pool:
            return max(pool.map(lambda half: self._bench.timed(half, settled=True), halves))

    def duckdb(self, table: str) -> float:
        [extension] = Path(str(files("duckdb_extension_postgres_scanner"))).rglob(
            "*.duckdb_extension"
        )
        columns = {name: _TYPES[kind][0] for name, kind in self._types.items()}
        options = f"header = true, auto_detect = false, columns = {columns}, nullstr = 'NA'"
        options += ", store_rejects = true"
        with duckdb.connect(
            config={"preserve_insertion_order": False, "autoinstall_known_extensions": False}
        ) as duck:
            duck.execute(f"LOAD '{extension}'")
            duck.execute(f"ATTACH '{self._bench.info.postgres_dsn}' AS pg (TYPE postgres)")
            # Rejects go to a table of DuckDB's own, which it keeps in the same statement.
            return seconds_of(
                duck.execute, f"INSERT INTO pg.{table} FROM read_csv('{self._file}', {options})"
            )

    def dlt(self, table: str) -> float:
        """Arrow batches, through Parquet and ADBC. It makes a table of its own."""
        os.environ |= {
            "RUNTIME__DLTHUB_TELEMETRY": "false",
            "RUNTIME__LOG_LEVEL": "ERROR",
            "DLT_DATA_DIR": str(self._scratch),
        }
        import dlt

        name = self._bench.new_name()
        types = pyarrow.csv.ConvertOptions(
            column_types={n: _TYPES[kind][1] for n, kind in self._types.items()}
        )
        pipeline = dlt.pipeline(
            name,
            destination=dlt.destinations.postgres(self._bench.info.postgres_dsn),
            dataset_name=name,
        )

        def load() -> None:
            batches = pyarrow.csv.open_csv(
                self._file, pyarrow.csv.ReadOptions(block_size=16 << 20), convert_options=types
            )
            pipeline.run(
                (batch for batch in batches), table_name="loaded", loader_file_format="parquet"
            )

        seconds = seconds_of(load)
        self._bench.psql(
            "SET client_min_messages = warning",
            f"DROP TABLE {table}",
            f"ALTER TABLE {name}.loaded SET SCHEMA public",
            f"ALTER TABLE public.loaded RENAME TO {table.partition('.')[2]}",
            f"DROP SCHEMA {name} CASCADE",
        )
        return seconds

    def pgloader(self, table: str) -> float:
        fields = ", ".join(
            name + " [null if 'NA']" * (kind != "text") for name, kind in self._types.items()
        )
        (script := self._scratch / "load").write_text(
            f"LOAD CSV FROM '{self._file}' HAVING FIELDS ({fields}) "
            f"INTO {self._bench.info.postgres_dsn} TARGET TABLE {table} "
            "WITH skip header = 1, fields terminated by ',', fields optionally enclosed by '\"', "
            "fields escaped by double-quote, keep unquoted blanks, "
            "batch rows = 10000, prefetch rows = 20000;"
        )
        call = ["pgloader", "--quiet", "--root-dir", self._scratch / "pgloader", script]
        return seconds_of(subprocess.run, call, check=True, stdout=subprocess.DEVNULL)


def peers(bench: Bench) -> Iterator[Line]:
    for name in ("lineitem", "flights"):
        with TemporaryDirectory() as scratch:
            yield from _compare(bench, name, getattr(inputs, name)(), Path(scratch))


def _compare(bench: Bench, name: str, file: Path, scratch: Path) -> Iterator[Line]:
    _, first = bench.curl(file, bench.new_name())  # a warm-up, whose values are checked
    others = Peers(bench, file, first["table"], scratch)
    others.copy(twin := bench.empty_twin(others.pattern))
    bench.check_same_values(first["table"], twin)
    bench.drop(first["table"], twin)

    loaders = {
        "Forebay": None,
        COPY: others.copy,
        DUCKDB: others.duckdb,
        DLT: others.dlt,
        PGLOADER: others.pgloader,
        "The floor: binary COPY, already encoded": others.floor,
        "CSV COPY on two connections, not atomic": others.split,
    }
    seconds, cpu = {loader: [] for loader in loaders}, []
    for run in range(bench.runs + 2):
        for loader, load in in_turns(loaders, run):
            if run >= {PGLOADER: 1, DLT: bench.runs}.get(loader, run + 1):  # these two take long
                continue
            bench.settle()
            if load is None:
                before = bench.cpu_seconds()
                taken, execution = bench.curl(file, bench.new_name())
                cpu.append(
                    {part: used - before[part] for part, used in bench.cpu_seconds().items()}
                )
                table = execution["table"]
            else:
                taken = load(table := bench.empty_twin(others.pattern))
            seconds[loader].append(taken)
            assert int(bench.psql(f"SELECT count(*) FROM {table}")) == first["rows"]["good"], loader
            bench.drop(table)

    faster = min(COPY, DUCKDB, key=lambda loader: median(seconds[loader]))
    targets = {faster: (1.25, 2), DLT: (2, 4), PGLOADER: (15, 30)}
    for loader, taken in seconds.items():
        ratio, (least, goal) = (
            median(taken) / median(seconds["Forebay"]),
            targets.get(loader, (0, 0)),
        )
        result = spread(taken) + f": Forebay is {ratio:.2f}× as fast" * (loader != "Forebay")
        target = (f"{least}×, goal {goal}×", ratio >= least) if least else ("", None)
        yield Line(f"{name}: {loader}", result, *target, bar=(name, loader, median(taken)))
    yield Line(
        f"{name}: CPU seconds",
        ", ".join(f"{part} {median(each[part] for each in cpu):.2f}" for part in cpu[0]),
    )
