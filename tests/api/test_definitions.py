from datetime import UTC, datetime

import pytest


def test_a_declared_dataset_has_its_table_at_once(server, dataset):
    answer = server.define(dataset, {"id": {"type": "integer", "constraints": {"required": True}}})

    assert (answer["name"], answer["version"]) == (dataset, 1)
    assert server.rows(dataset) == []
    assert answer in server.get("datasets", limit=1000)["items"]


def test_sending_a_definition_back_changes_nothing(server, dataset):
    server.load(dataset, "A b,c\n1,x\n")
    fetched = server.get(f"datasets/{dataset}")

    assert server.put(dataset, fetched).json() == fetched


def test_an_empty_table_follows_its_definition_and_keeps_its_index(server, dataset):
    table = server.define(dataset, {"a": "string", "b": "string", "c": "date"})["table"]
    server.sql(f"CREATE INDEX {dataset}_a ON {table} (a)")

    server.define(dataset, {"a": "integer", "d": "boolean"})
    server.load(dataset, "d,a\nyes,1\n")

    assert server.rows(dataset) == [(1, True)]
    assert server.sql("SELECT to_regclass(%s) IS NOT NULL", f"data.{dataset}_a") == [(True,)]


def test_loaded_rows_lock_their_types(server, dataset):
    server.load(dataset, "a\n1.5\n")

    response = server.put(dataset, {"schema": {"fields": [{"name": "a", "type": "integer"}]}})

    assert (response.status_code, response.json()["code"]) == (409, "definition_locked")
    assert server.types(dataset) == {"a": "number"}


def test_a_header_alone_does_not_fix_the_types(server, dataset):
    assert server.load(dataset, "a,b\n")["rows"]["read"] == 0

    server.load(dataset, "a,b\n1,2024-01-31\n")

    assert server.types(dataset) == {"a": "integer", "b": "date"}


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("2024-06-01 12:00:00", datetime(2024, 6, 1, 12)),
        ("2024-06-01T12:00:00+02:00", datetime(2024, 6, 1, 10, tzinfo=UTC)),
    ],
)
def test_the_first_file_says_whether_a_datetime_has_a_zone(server, dataset, value, stored):
    server.define(dataset, {"at": "datetime"})

    server.load(dataset, f"at\n{value}\n")

    assert server.rows(dataset) == [(stored,)]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ([{"name": "a", "type": "geopoint"}], "geopoint"),
        ([{"name": "a", "colour": "red"}], "colour"),
        ([{"name": "a"}, {"name": "a"}], "declared 2 times"),
        ([{"name": "xmin"}], "reserved"),
        ([{"name": "é" * 32}], "63 bytes"),
        ([{"name": "a", "type": "datetime", "timezone": "Mars/Base"}], "Mars/Base"),
        ([], "fields"),
    ],
)
def test_a_wrong_definition_is_refused_by_name(server, dataset, fields, named):
    response = server.put(dataset, {"schema": {"fields": fields}})

    assert (response.status_code, response.json()["code"]) == (400, "invalid_definition")
    assert named in response.json()["detail"]
