from concurrent.futures import ThreadPoolExecutor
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
        ([{"name": "a", "constraints": {"jsonSchema": {}}}], "jsonSchema"),
        ([{"name": "a", "type": "integer", "constraints": {"pattern": "1"}}], "pattern"),
        ([{"name": "a", "type": "date", "constraints": {"minimum": "soon"}}], "soon"),
        ([{"name": "a", "constraints": {"enum": [1.1]}}], "quotes around 1.1"),
        ([{"name": "a", "type": "number", "constraints": {"minimum": 2, "maximum": 1}}], "above"),
        ([], "fields"),
    ],
)
def test_a_wrong_definition_is_refused_by_name(server, dataset, fields, named):
    response = server.put(dataset, {"schema": {"fields": fields}})

    assert (response.status_code, response.json()["code"]) == (400, "invalid_definition")
    assert named in response.json()["detail"]


def test_a_table_schema_in_yaml(server, dataset):
    document = """
    fields:
      - {name: country, constraints: {enum: [NO, SE]}}
      - {name: day, type: date, constraints: {minimum: 2024-01-01, required: true}}
    primaryKey: country
    """

    server.http.put(f"/v1/datasets/{dataset}", content=document).raise_for_status()

    execution = server.load(dataset, "country,day\nNO,2024-01-01\nSE,2023-01-01\n", warn_percent=50)
    assert (execution["rows"]["good"], server.rows(dataset)[0][0]) == (1, "NO")


def test_loaded_data_allows_new_columns_wider_types_and_other_rules(server, dataset):
    table = server.define(dataset, {"a": "integer", "d": "date"})["table"]
    server.load(dataset, "a,d\n1,2024-01-31\n")
    wider = {"a": "number", "d": "datetime", "c": "string"}
    server.sql(f"CREATE VIEW public.{dataset}_view AS SELECT a FROM {table}")
    blocked = server.put(dataset, {"fields": [{"name": n, "type": t} for n, t in wider.items()]})
    assert (blocked.status_code, f"view {dataset}_view" in blocked.json()["detail"]) == (409, True)
    server.sql(f"DROP VIEW public.{dataset}_view")

    assert server.define(dataset, wider, {"primaryKey": "a"}, rules=["a > 1"])["version"] == 2

    server.load(dataset, "a,d,c\n1.5,2024-02-01 10:00,x\n")
    assert server.rows(dataset) == [
        (1, datetime(2024, 1, 31), None),
        (1.5, datetime(2024, 2, 1, 10), "x"),
    ]
    refusal = server.put(dataset, {"fields": [{"name": "a", "type": "number"}]}).json()
    assert "drop d, nor drop c, nor change its primary key" in refusal["detail"]


def test_a_file_adds_its_column_only_if_it_loads(server, dataset):
    server.define(dataset, {"a": "integer"}, columns={"unknown": "add"})
    server.load(dataset, "a\n1\n")

    assert server.post(dataset, "a,b\nx,1\n").status_code == 422
    assert server.post(dataset, "a,b\n2,1\n3,1\n4,1\nx,1\n").status_code == 409
    assert (server.types(dataset), server.rows(dataset)) == ({"a": "integer"}, [(1,)])

    assert server.load(dataset, "a,New one\n2,true\n")["definition_version"] == 2
    assert server.rows(dataset) == [(1, None), (2, True)]


def test_a_change_of_columns_does_not_queue_up_in_front_of_readers(server, dataset):
    table = server.define(dataset, {"a": "integer"})["table"]
    with server.transaction() as long_reader, ThreadPoolExecutor(1) as pool:
        long_reader.execute(f"SELECT FROM {table}")
        change = pool.submit(server.put, dataset, {"fields": [{"name": "a", "type": "date"}]})

        while not change.done():
            server.sql(f"SET lock_timeout = '5s'; SELECT FROM {table}")

    assert change.result().json()["code"] == "table_busy"


def test_a_header_with_a_nul_harms_no_listing(server, dataset):
    server.load(dataset, "a\0b,c\n1,2\n")

    assert dataset in [each["name"] for each in server.get("datasets", limit=1000)["items"]]


def test_yaml_in_braces(server, dataset):
    response = server.http.put(f"/v1/datasets/{dataset}", content="{fields: [{name: a}]}")

    assert response.json()["schema"]["fields"][0]["name"] == "a"
