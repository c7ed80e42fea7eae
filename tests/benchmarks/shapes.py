"""Files of other shapes and packings, the write modes, and reading a table back."""

import bz2
import csv
import gzip
import lzma
import random
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import openpyxl
import py7zr
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from forebay import Client
from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench, in_turns, seconds_of
from tests.benchmarks.report import Line, spread

_WORDS = ["lorem", "ipsum", '"dolor"', "sit,", "amet\nconsectetur"]
_FOREIGN = ["Zoë", "Kraków", "東京都", "Αθήνα", "Москва", "São Paulo", "القاهرة", "서울"]
# The number of rows, and how to make one.
_SHAPES = {
    "one column": (3_000_000, lambda n, r: [n]),
    "500 columns": (
        8000,
        lambda n, r: [
            round(r.random() * 1000, 2) if c % 2 else r.randrange(9999) for c in range(500)
        ],
    ),
    "long quoted text": (30_000, lambda n, r: [n, " ".join(r.choices(_WORDS, k=150))]),
    "mostly null": (
        400_000,
        lambda n, r: [n, *(r.randrange(99) if r.random() < 0.05 else "" for _ in range(39))],
    ),
    "non-ASCII": (400_000, lambda n, r: [n, *r.choices(_FOREIGN, k=6)]),
    "17-digit numbers": (
        250_000,
        lambda n, r: [r.gauss(0, 1) * 10 ** r.randint(-3, 3) for _ in range(6)],
    ),
}


def shaped(name: str) -> Path:
    def write(path: Path) -> None:
        (rows, make), rng = _SHAPES[name], random.Random(1)
        with path.open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(f"c{at}" for at in range(len(make(0, rng))))
            writer.writerows(make(n, rng) for n in range(rows))

    return inputs.cached(f"shape-{name.replace(' ', '-')}.csv", write)


def shapes(bench: Bench) -> Iterator[Line]:
    for name in _SHAPES:
        file, ours, theirs = shaped(name), [], []
        for _ in range(bench.runs):
            seconds, execution = bench.curl(file, bench.new_name())
            twin = bench.empty_twin(execution["table"])
            bench.drop(execution["table"])
            ours.append(seconds)
            theirs.append(bench.timed(rf"\copy {twin} FROM '{file}' (FORMAT csv, HEADER)"))
            bench.drop(twin)
        result = (
            f"{spread(ours)} against {spread(theirs)}: {median(theirs) / median(ours):.2f}× as fast"
        )
        yield Line(
            rf"{name[0].upper()}{name[1:]}, {file.stat().st_size / 1e6:.0f} MB, against `\copy`",
            result,
        )


def _in_archive(opened, add):
    def write(file: Path, path: Path) -> None:
        with opened(path) as archive:
            getattr(archive, add)(file, file.name)

    return write


def _workbook(file: Path, path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    with file.open(newline="") as source:
        for row in csv.reader(source):
            sheet.append([int(cell) if cell.lstrip("-").isdigit() else cell for cell in row])
    book.save(path)


def _compressed(compress):
    return lambda file, path: path.write_bytes(compress(file.read_bytes()))


_PACKINGS = {
    "gzip": _compressed(lambda data: gzip.compress(data, 6)),
    "zstd": _compressed(lambda data: pa.compress(data, "zstd", asbytes=True)),
    "bzip2": _compressed(bz2.compress),
    "xz": _compressed(lambda data: lzma.compress(data, preset=1)),
    "zip": _in_archive(lambda path: zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED), "write"),
    "tar.gz": _in_archive(lambda path: tarfile.open(path, "w:gz", compresslevel=6), "add"),  # noqa: SIM115
    "7z": _in_archive(
        lambda path: py7zr.SevenZipFile(
            path, "w", filters=[{"id": py7zr.FILTER_LZMA2, "preset": 1}]
        ),
        "write",
    ),
    "Parquet": lambda file, path: pyarrow.parquet.write_table(pyarrow.csv.read_csv(file), path),
    "xlsx": _workbook,
}


def packings(bench: Bench) -> Iterator[Line]:
    plain = inputs.flights()
    files = {"CSV": plain} | {
        name: inputs.cached(f"flights.{name}", lambda path, write=write: write(plain, path))
        for name, write in _PACKINGS.items()
    }
    seconds = {name: [] for name in files}
    for run in range(bench.runs):
        for name, file in in_turns(files, run):
            taken, execution = bench.curl(file, bench.new_name())
            assert execution["rows"]["inserted"] == 336_776, name
            seconds[name].append(taken)
            bench.drop(execution["table"])
    yield Line("flights in each packing, in seconds", _listed(seconds))


def write_modes(bench: Bench) -> Iterator[Line]:
    file, client = inputs.flights(), Client(bench.info.url, bench.info.token)
    seconds = {name: [] for name in ("create, inferred", "append, declared", "overwrite", "rerun")}
    for _ in range(bench.runs):
        taken, first = bench.curl(file, dataset := bench.new_name(), "mode=create")
        seconds["create, inferred"].append(taken)
        bench.psql(f"ALTER TABLE {first['table']} SET (autovacuum_enabled = off)")
        seconds["overwrite"].append(bench.curl(file, dataset, "mode=overwrite")[0])
        bench.drop(first["table"])
        taken, second = bench.curl(file, bench.define({"schema": bench.schema_of(dataset)}))
        seconds["append, declared"].append(taken)
        bench.settle()
        seconds["rerun"].append(seconds_of(client.rerun, second["id"]))
        bench.drop(second["table"])
    yield Line("flights in each mode, in seconds", _listed(seconds))


def reading_back(bench: Bench) -> Iterator[Line]:
    client = Client(bench.info.url, bench.info.token)
    table = bench.curl(inputs.flights(), dataset := bench.new_name())[1]["table"]
    bench.psql(f"VACUUM ANALYZE {table}")

    def export(form: str) -> int:
        return sum(map(len, client.download("datasets", dataset, "export", format=form)))

    ways = {
        r"`\copy` to CSV": lambda: bench.psql(rf"\copy {table} TO '/dev/null' (FORMAT csv)"),
        **{
            f"export as {form}": lambda form=form: export(form)
            for form in ("csv", "jsonl", "parquet")
        },
        "exact analysis of 19 fields": lambda: client.analysis(dataset=dataset),
        "verify": lambda: client.verify(dataset),
    }
    yield Line(
        "Reading flights back, in seconds",
        _listed({way: [seconds_of(work) for _ in range(bench.runs)] for way, work in ways.items()}),
    )
    bench.drop(table)


def _listed(seconds: dict[str, list[float]]) -> str:
    return "; ".join(f"{name} {median(each):.2f}" for name, each in seconds.items())
