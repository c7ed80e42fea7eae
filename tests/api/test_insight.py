"""Previews, field analyses and archive passwords."""

import gzip
import io

import pytest
import pyzipper

from tests.support.server import numbered


def preview(server, content, **query):
    return server.http.post("/v1/preview", content=content, params=query).raise_for_status().json()


def test_a_preview_checks_100_rows_shows_20_and_stores_nothing(server, dataset):
    file = gzip.compress(
        numbered(0, 3) + b"3,short\n" + numbered(4, 200_000, header=False) + b"x,y,z\n"
    )
    before = len(server.records("chunks"))

    result = preview(server, file, dataset=dataset, filename="stock.xyz")

    assert result["verdict"] == "no_major_issues"
    assert [(f["name"], f["type"]) for f in result["fields"]] == [
        ("id", "integer"),
        ("label", "string"),
        ("amount", "number"),
    ]
    assert (result["read"]["format"], result["read"]["delimiter"]) == ("delimited", ",")
    assert (len(result["sample"]), result["sample"][1]) == (
        20,
        ["1", "item number 1 of the file", "1.25"],
    )
    assert (result["rows"]["read"], [reject["line"] for reject in result["rejects"]]) == (100, [5])
    assert '".xyz" is unknown' in result["warnings"][0]
    assert (len(server.records("chunks")), server.executions(dataset)) == (before, [])


@pytest.mark.parametrize(
    ("content", "verdict", "code"),
    [
        (bytes(range(256)) * 4, "type_undetermined", "binary_file"),
        (b"", "type_undetermined", "empty_file"),
        (gzip.compress(b"a\n1\n")[:-9], "analysis_error", "archive_corrupt"),
        (b"b\n1\n", "analysis_error", "columns_differ"),
        (b"a\nx\ny\n1\n", "analysis_error", "too_many_rejects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_verdicts(server, dataset, content, verdict, code):
    server.define(dataset, {"a": "integer"})

    result = preview(server, content, dataset=dataset)

    assert (result["verdict"], result["error"]["code"]) == (verdict, code)


def test_field_analysis_of_a_dataset_and_of_a_load(server, dataset):
    server.load(dataset, '{"n":0.5,"t":"aa","d":"2024-01-01","b":true,"j":[1],"e":null}\n' * 3)
    second = server.load(dataset, '{"n":100,"t":"b","d":"2024-12-31"}\n{"n":5.25}\n')

    whole = server.get(f"datasets/{dataset}/analysis")
    number, text, day, flag, nested, empty = whole["fields"]
    assert whole["rows"] == 5
    assert (number["min"], number["max"], number["nulls"], number["distinct"]) == (
        "0.5",
        "100",
        0,
        3,
    )
    assert number["histogram"] == [
        {"bucket": 1, "low": "0.5", "high": "5.25", "count": 4},
        {"bucket": 10, "low": "100", "high": "100", "count": 1},
    ]
    assert (text["min_length"], text["max_length"], text["mean_length"]) == (1, 2, 1.75)
    assert text["commonest"] == [{"value": "aa", "count": 3}, {"value": "b", "count": 1}]
    assert (day["max"], flag["nulls"], nested["min"]) == ("2024-12-31", 2, "[1]")
    assert (empty["nulls"], empty["min"], empty["histogram"]) == (5, None, [])
    one = server.get(f"executions/{second['id']}/analysis", field="n")
    assert (one["rows"], [field["min"] for field in one["fields"]]) == (2, ["5.25"])


def encrypted(password, text):
    with pyzipper.AESZipFile(saved := io.BytesIO(), "w", encryption=pyzipper.WZ_AES) as archive:
        archive.setpassword(password.encode())
        archive.writestr("a.csv", text)
    return saved.getvalue()


def test_archive_passwords_open_archives_and_are_never_shown(installation, dataset):
    server = installation.start(archive_password="of-the-server")
    path = f"/v1/datasets/{dataset}/archive-password"

    server.load(dataset, encrypted("of-the-server", "a\n1\n"))
    refused = server.post(dataset, encrypted("of-the-dataset", "a\n2\n")).json()
    assert (refused["code"], refused["execution"]["steps"]["acquisition"]) == (
        "wrong_password",
        "upload_failed",
    )

    server.http.put(path, json={"password": "of-the-dataset"}).raise_for_status()
    assert preview(server, encrypted("of-the-dataset", "a\n3\n"), dataset=dataset)["sample"] == [
        ["3"]
    ]
    server.load(dataset, encrypted("of-the-dataset", "a\n3\n"))
    server.http.put(path, json={"password": None}).raise_for_status()
    assert server.post(dataset, encrypted("of-the-dataset", "a\n4\n")).status_code == 422

    assert server.rows(dataset) == [(1,), (3,)]
    topics = ("commands", "events", "validations", "access")
    logged = b"".join(record.value() for topic in topics for record in server.records(topic))
    assert "of-the-" not in logged.decode() + installation.log() + str(
        server.get(f"datasets/{dataset}")
    )


def test_a_senders_earlier_file_settles_a_later_one(server, dataset):
    server.load(dataset, "day;amount\n31/01/2024;1,5\n")

    later = server.load(dataset, "day|amount\n01/02/2024|1.234\n")

    assert [(str(day), amount) for day, amount in server.rows(dataset)][1] == ("2024-02-01", 1234)
    assert 'its delimiter is "|", not ";"' in later["warnings"][0]
    assert server.get(f"datasets/{dataset}")["first_format"]["delimiter"] == ";"
