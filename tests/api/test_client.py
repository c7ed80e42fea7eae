"""`from forebay import Client`."""

import gzip
import io
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from forebay import Client, ForebayError, NotLoadedError
from forebay.api.client import options
from forebay.api.contract import JobQuery, RerunQuery
from forebay.api.http.admitting import LOAD_OPTIONS
from forebay.schemas.definition import Thresholds
from forebay.schemas.filters import HistoryFilter
from forebay.schemas.options import ReadOptions
from tests.support.server import numbered

TEXT = "id,name,price,day\n1,é,1.25,2024-01-31\n2,,2.5,2024-02-01\n"
ROWS = [(1, "é", Decimal("1.25"), date(2024, 1, 31)), (2, None, Decimal("2.5"), date(2024, 2, 1))]
RECORDS = [dict(zip(("id", "name", "price", "day"), row, strict=True)) for row in ROWS]
LARGE = 400_000


@pytest.fixture
def client(server):
    with Client(server.url, server.token) as client:
        yield client


SOURCES = {
    "bytes": TEXT.encode,
    "binary file": lambda: io.BytesIO(TEXT.encode("cp1252")),
    "text file": lambda: io.StringIO(TEXT),
    "records": lambda: iter(RECORDS),
    "pyarrow": lambda: pa.Table.from_pylist(RECORDS),
    "filtered pandas": lambda: pd.DataFrame(RECORDS, index=[7, 3]).astype({"name": "category"}),
    "pandas' records": lambda: pd.DataFrame(RECORDS).astype({"price": float}).to_dict("records"),
    "polars": lambda: pl.DataFrame(RECORDS).cast({"name": pl.Categorical}),
    "duckdb": lambda: duckdb.from_arrow(pa.Table.from_pylist(RECORDS)).filter("id > 0"),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_rows(client, server, dataset, source):
    assert client.load(source(), dataset).status == "loaded"

    assert server.rows(dataset) == ROWS
    assert next(client.rows(dataset))["price"] == Decimal("1.25")


@pytest.mark.parametrize("ids", [[101, 102, 103], [5, 9, 3]])
def test_a_named_index_is_a_column(client, server, dataset, ids):
    client.load(pd.DataFrame({"id": ids, "v": list("xyz")}).set_index("id"), dataset)

    assert server.rows(dataset) == list(zip("xyz", ids, strict=True))


@pytest.mark.parametrize("as_records", [False, True])
def test_values_of_frames_are_kept_or_rejected(client, server, dataset, as_records):
    server.define(dataset, {"n": "number", "at": "datetime", "took": "duration"})
    took = [timedelta(hours=1), timedelta(microseconds=-1500), timedelta(0), None]
    frame = pd.DataFrame(
        {
            "n": np.array([0.1, 2, 3, np.inf], "f4"),
            "at": pd.Timestamp("2024-01-31 08:30"),
            "took": took,
        }
    )
    records = [
        {**row, "n": n}
        for row, n in zip(frame.to_dict("records"), frame["n"].to_numpy(), strict=True)
    ]

    execution = client.load(records if as_records else frame, dataset, warn_percent=50)

    at = datetime(2024, 1, 31, 8, 30)
    assert server.rows(dataset) == [
        (Decimal("0.1"), at, took[0]),
        (2, at, took[1]),
        (3, at, took[2]),
    ]
    assert execution.rows.ugly == 1


def test_what_cannot_arrive_as_it_is_says_so(client, server, dataset):
    for source, code in (
        (pd.DataFrame({"p": pd.period_range("2020-01", periods=2, freq="M")}), "invalid_parquet"),
        (pd.DataFrame({"mixed": [1, "a"]}), "invalid_source"),
        ([{"a": object()}], "invalid_source"),
    ):
        with pytest.raises(ForebayError) as failure:
            client.load(source, dataset)
        assert failure.value.code == code

    client.load(duckdb.sql("SELECT 'infinity'::date AS d, '-infinity'::timestamp AS t"), dataset)
    assert server.rows(dataset) == [("infinity", "-infinity")]


def test_a_path_names_its_dataset_and_a_failure_raises(client, dataset, tmp_path):
    (path := tmp_path / f"{dataset}.csv").write_text(TEXT)
    first = client.load(path)
    assert (first.dataset, first.filename, client.load(str(path)).status) == (
        dataset,
        path.name,
        "duplicate",
    )

    with pytest.raises(NotLoadedError) as failure:
        client.load(b"x,y\n1,2\n", dataset)
    assert (failure.value.code, failure.value.execution.status) == ("columns_differ", "failed")
    assert client.rollback(first.id).undone == (first.id,)
    assert client.rerun(first.id, mode="overwrite").rows.inserted == 2


@pytest.mark.parametrize("is_packed", [False, True])
def test_it_compresses_what_is_not_compressed(client, dataset, is_packed):
    file = gzip.compress(numbered(0, 20_000), 1) if is_packed else numbered(0, 20_000)

    execution = client.load(file, dataset, compress=True)

    assert execution.rows.inserted == 20_000
    assert (
        execution.content.size == len(file) if is_packed else execution.content.size < len(file) / 3
    )


def test_by_default_it_compresses_only_for_another_machine(client, server, dataset, monkeypatch):
    # With the server itself as the proxy, the other machine's name is never looked up.
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "localhost")
    file = numbered(0, 20_000)

    with Client("http://forebay.invalid", server.token) as remote:
        far = remote.load(file, f"{dataset}_far")
    near = client.load(file, dataset)

    assert (far.content.size < len(file) / 3, near.content.size) == (True, len(file))
    assert server.rows(f"{dataset}_far") == server.rows(dataset)


def test_it_resumes_by_itself_when_the_server_is_killed(installation, dataset):
    server, killed = installation.start(), []

    def kill_half_way(progress):
        if progress.sent > 10_000_000 and not killed:
            killed.append(installation.kill(installation.api))
            installation.spawn("serve")

    with Client(server.url, server.token) as client:
        execution = client.load(io.BytesIO(numbered(0, LARGE)), dataset, on_progress=kill_half_way)

    assert (
        len(killed),
        len(server.executions(dataset)),
        execution.upload.resumable.generation > 0,
    ) == (1, 1, True)
    assert server.sql(f"SELECT count(*), count(DISTINCT id) FROM {execution.table}") == [
        (LARGE, LARGE)
    ]


def test_a_source_that_fails_half_way_loads_nothing(client, server, dataset):
    def records():
        yield from ({"id": n, "text": "some words to fill the row"} for n in range(LARGE))
        raise OSError("the source broke")

    with pytest.raises(OSError, match="the source broke"):
        client.load(records(), dataset)

    assert [each["status"] for each in server.executions(dataset)] == ["terminated"]


def test_a_file_that_grows_loads_nothing(client, server, dataset, tmp_path):
    (path := tmp_path / "f.csv").write_bytes(numbered(0, LARGE))

    def append(_):
        with path.open("ab") as file:
            file.write(b"1,late,1\n")

    with pytest.raises(ForebayError, match="changed while"):
        client.load(path, dataset, on_progress=append)
    assert [each["status"] for each in server.executions(dataset)] == ["terminated"]


@pytest.mark.parametrize(
    ("typed", "kinds"),
    [
        (options.LoadOptions, LOAD_OPTIONS),
        (options.RunOptions, (RerunQuery, Thresholds, ReadOptions)),
        (options.JobOptions, [JobQuery]),
        (options.HistoryOptions, [HistoryFilter]),
    ],
)
def test_its_options_are_the_routes(typed, kinds):
    assert set(typed.__annotations__) == {name for kind in kinds for name in kind.__struct_fields__}
