"""Rejects for people, and reading a dataset."""

import csv
import io
import json
from decimal import Decimal

import pyarrow.parquet
import pytest

from tests.support.server import numbered
from tests.support.waiting import eventually

ANY = {"warn_percent": 100}
FIELDS = {"id": "integer", "name": "string", "n": "number"}


def download(server, execution, what, **query):
    return server.http.get(f"/v1/executions/{execution['id']}/{what}", params=query)


@pytest.fixture
def execution(server, dataset):
    server.define(dataset, FIELDS)
    rows = ["1;Zoë;1,5", '=1+1;"a;=b";-2,5', "3;Müller", *(f"{n};x;y" for n in range(60))]
    file = "Stock\r\nid;name;n\r\n" + "".join(f"{row}\r\n" for row in rows)
    return server.load(dataset, file.encode("cp1252"), filename="s.csv", **ANY)


def test_rejects_are_paged_filtered_and_summed_up(server, execution):
    page = server.get(f"executions/{execution['id']}/rejects")
    assert (len(page["items"]), page["items"][0]["values"]) == (
        50,
        {"id": "=1+1", "name": "a;=b", "n": "-2,5"},
    )

    def lines(**chosen):
        return [reject["line"] for reject in server.rejects(execution, **chosen)]

    assert (lines(kind="bad"), lines(field="id"), len(lines(code="not_a_number"))) == ([5], [4], 60)
    assert lines(field="id", code="not_a_number") == []
    causes = server.get(f"executions/{execution['id']}/causes")["items"]
    assert [(c["count"], c["field"], c["code"], c["first_line"]) for c in causes] == [
        (60, "n", "not_a_number", 6),
        (1, "id", "not_an_integer", 4),
        (1, None, "too_few_fields", 5),
    ]


def test_the_error_file(server, dataset, execution):
    response = download(server, execution, "error-file")

    message, named, fields, first, second, *rest = csv.reader(io.StringIO(response.text))
    assert f'filename="Error log for {dataset}.txt"' in response.headers["content-disposition"]
    assert (message, execution["id"] in named[0]) == (["62 of 63 rows were rejected."], True)
    assert (fields, response.text.splitlines()[2]) == (["id", "name", "n"], '"id","name","n"')
    assert first == ['Line 4: id: "=1+1" is not an integer', "'=1+1;\"a;'=b\";-2,5"]
    assert (second[1], len(rest)) == ("3;Müller", 60)


def test_the_rejected_rows_are_in_the_files_own_dialect(server, dataset, execution):
    rows = download(server, execution, "rejected-rows").content

    assert rows.startswith(
        'id;name;n\r\n=1+1;"a;=b";-2,5\r\n3;Müller\r\n0;x;y\r\n'.encode("cp1252")
    )
    corrected = rows.replace(b"=1+1", b"2").replace(b"ller", b"ller;3").replace(b";y", b";0")
    assert server.load(dataset, corrected)["rows"]["inserted"] == 62


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ('[{"id":"x"},{"id":1},{"id":"y"}]', '[\n{"id":"x"},\n{"id":"y"}\n]\n'),
        ('{"id":"x"}\n{"id":1}\n', '{"id":"x"}\n'),
        ("id  name   n\n x  Ann    1\n 2  Bob    2\n", "id  name   n\n x  Ann    1\n"),
    ],
)
def test_rejected_rows_of_other_formats(server, dataset, file, expected):
    server.define(dataset, FIELDS)

    assert download(server, server.load(dataset, file, **ANY), "rejected-rows").text == expected


def test_the_log_is_in_time_order(server, execution):
    lines = [
        line.split(maxsplit=2) for line in download(server, execution, "log").text.splitlines()
    ]

    assert [line[0] for line in lines] == sorted(line[0] for line in lines)
    assert (lines[0][1:], lines[-1][1]) == (
        ["upload.started", "s.csv from admin, mode append"],
        "load.completed",
    )
    assert any(line[1] == "warning" and "Stock" in line[2] for line in lines)


EXACT = (
    '{"t":"=a,\\"b\\"\\n\\\\","n":12345678901234567890.10,"b":true,"at":"2024-01-01T10:00:00.5Z","j":{"k":[1]}}\n'
    '{"t":"NA","n":-1}\n'
)


def test_rows_come_in_pages_with_every_digit(server, dataset):
    server.load(dataset, EXACT)

    def page(**cursor):
        text = server.http.get(f"/v1/datasets/{dataset}/rows", params={"limit": 1, **cursor}).text
        return json.loads(text, parse_float=Decimal)

    first = page()
    second = page(cursor=first["next"])
    assert (str(first["items"][0]["n"]), first["items"][0]["j"]) == (
        "12345678901234567890.10",
        {"k": [1]},
    )
    assert (second["items"][0]["_line"], second["next"]) == (2, None)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_an_export_loads_back_as_the_same_rows(server, dataset, form):
    server.load(dataset, EXACT)
    server.put(f"{dataset}_copy", server.get(f"datasets/{dataset}")["schema"]).raise_for_status()

    exported = server.http.get(f"/v1/datasets/{dataset}/export", params={"format": form}).content

    server.load(f"{dataset}_copy", exported)
    assert server.rows(f"{dataset}_copy") == server.rows(dataset)


def test_an_export_for_a_spreadsheet_has_no_formula(server, dataset):
    server.load(dataset, "t,n\n=1+1,-5\n")

    assert (
        server.http.get(f"/v1/datasets/{dataset}/export?spreadsheet=true").text == "t,n\n'=1+1,-5\n"
    )


def test_a_large_export_streams_and_can_be_dropped(server, dataset):
    server.load(dataset, numbered(0, 700_000))
    path = f"/v1/datasets/{dataset}/export"

    parquet = pyarrow.parquet.ParquetFile(
        io.BytesIO(server.http.get(f"{path}?format=parquet").content)
    )
    assert parquet.num_row_groups > 1
    assert parquet.read()["id"].to_pylist() == list(range(700_000))

    for form in ("csv", "parquet") * 3:
        with server.http.stream("GET", f"{path}?format={form}") as response:
            assert next(response.iter_bytes())
    exporting = "SELECT pid FROM pg_stat_activity WHERE state <> 'idle' AND query LIKE %s"
    eventually(lambda: not server.sql(exporting, f"COPY%{dataset}%"))
    assert server.get(f"datasets/{dataset}/analysis", field="id")["rows"] == 700_000


def test_a_first_file_that_waits_has_its_fields_in_the_error_file(server, dataset):
    waiting = server.post(dataset, "a,b\n1,2\n3,4,5\n6,7\n8,9\n").json()["execution"]

    assert download(server, waiting, "error-file").text.splitlines()[2] == '"a","b"'


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_lone_column_with_a_null_and_a_negative_duration_loads_back(server, dataset, form):
    for name in (dataset, f"{dataset}_copy"):
        server.define(name, {"d": "duration"})
    server.load(dataset, 'd\n-P1DT2H\n""\nPT5S\n')

    exported = server.http.get(f"/v1/datasets/{dataset}/export", params={"format": form}).content

    assert server.load(f"{dataset}_copy", exported)["rows"]["inserted"] == 3
    assert server.rows(f"{dataset}_copy") == server.rows(dataset)


def test_parquet_holds_an_instant_past_the_year_9999(server, dataset):
    server.load(dataset, "t\n9999-12-31T23:59:59-05:00\n1970-01-01T00:00:00.000001Z\n")

    exported = server.http.get(f"/v1/datasets/{dataset}/export?format=parquet").content

    instants = pyarrow.parquet.read_table(io.BytesIO(exported))["t"]
    assert instants.type == pyarrow.timestamp("us", "UTC")
    assert instants.cast("int64").to_pylist() == [253_402_318_799_000_000, 1]
