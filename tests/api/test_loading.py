"""The main job, through HTTP: post a file, and find it in PostgreSQL."""

import hashlib
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from tests.support.server import numbered

EVERY_TYPE = (
    "Text,Count,Amount,Flag,Day,Clock,Local,Instant\n"
    'é "x",-9223372036854775808,1.50,true,0001-01-01,00:00,2024-02-29 23:59:59.000001,'
    "2024-01-01T00:30:00+02:00\n"
    '"a,\nb",9223372036854775807,-0.000000000000000000000000000000000000000001,FALSE,9999-12-31,'
    "23:59:59.5,1969-12-31T23:59:59,1999-12-31T23:59:59Z\n"
    "c,,,,,,,\n"
)


def test_a_first_file_makes_a_typed_table(server, dataset):
    execution = server.load(dataset, EVERY_TYPE, filename="all.csv", footer="false")

    assert server.rows(dataset) == [
        (
            *('é "x"', -(2**63), Decimal("1.50"), True, date.min, time()),
            datetime(2024, 2, 29, 23, 59, 59, 1),
            datetime(2023, 12, 31, 22, 30, tzinfo=UTC),
        ),
        (
            *("a,\nb", 2**63 - 1, Decimal("-1e-42"), False, date.max, time(23, 59, 59, 500_000)),
            datetime(1969, 12, 31, 23, 59, 59),
            datetime(1999, 12, 31, 23, 59, 59, tzinfo=UTC),
        ),
        ("c", *[None] * 7),
    ]
    assert server.sql(f"SELECT _load, _line FROM {execution['table']}") == [(1, 2), (1, 3), (1, 5)]
    assert execution["table"] == f'"data"."{dataset}"'
    assert execution["steps"] == {
        "acquisition": "uploaded",
        "validation": "validation_complete",
        "load": "loaded",
    }
    assert (execution["filename"], execution["created_dataset"]) == ("all.csv", True)
    assert (
        execution["upload"]["content"]["sha256"] == hashlib.sha256(EVERY_TYPE.encode()).hexdigest()
    )
    assert server.get(f"executions/{execution['id']}") == execution
    assert server.get(f"datasets/{dataset}")["schema"]["fields"][0] == {
        "name": "text",
        "type": "string",
        "title": "Text",
    }


def test_later_files_append_in_order(server, dataset):
    accepted = [server.post(dataset, f"n\n{n}\n{n}0\n", wait=0).json() for n in range(1, 6)]

    assert [server.ended(each)["load_number"] for each in accepted] == [1, 2, 3, 4, 5]
    assert server.rows(dataset) == [(n * m,) for n in range(1, 6) for m in (1, 10)]
    assert [each["id"] for each in server.executions(dataset)] == [e["id"] for e in accepted[::-1]]


def test_concurrent_first_files_all_load(server, dataset):
    files = [numbered(n * 40_000, (n + 1) * 40_000) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        executions = list(pool.map(lambda file: server.load(dataset, file), files))

    assert sorted(each["load_number"] for each in executions) == [1, 2, 3, 4, 5, 6]
    assert sum(each["created_dataset"] for each in executions) == 1
    counts = server.sql(f"SELECT count(*), count(DISTINCT id) FROM {server.table(dataset)}")
    assert counts == [(240_000, 240_000)]


def test_a_late_value_widens_the_type_and_loses_nothing(server, dataset):
    file = numbered(0, 100_000) + b"007,late,5\n"

    execution = server.load(dataset, file)

    assert execution["attempt"] > 1
    assert execution["rows"]["read"] == execution["rows"]["inserted"] == 100_001
    assert server.types(dataset) == {"id": "string", "label": "string", "amount": "number"}
    rows = server.rows(dataset)
    assert (len(rows), rows[7][0], rows[-1]) == (100_001, "7", ("007", "late", 5))


def test_rejects_keep_their_place_reason_and_text(server, dataset):
    server.define(dataset, {"id": "integer", "amount": "number", "note": "string"})
    good = "".join(f"{n},{n}.5,fine\n" for n in range(500))
    file = f'id,amount,note\n1,2,"two\nlines"\n11,ten,é\n12\nx,y,a\0b\n{good}'

    execution = server.load(dataset, file, label="batch-7")

    counts = [execution["rows"][name] for name in ("read", "good", "bad", "ugly", "inserted")]
    assert counts == [504, 501, 1, 2, 501]
    first, second, third = server.rejects(execution)
    assert first == {
        "id": "batch-7.31",
        "kind": "ugly",
        "line": 4,
        "offset": 31,
        "record": "11,ten,é",
        "values": {"id": "11", "amount": "ten", "note": "é"},
        "errors": [
            {
                "field": "amount",
                "offset": 34,
                "value": "ten",
                "code": "not_a_number",
                "message": '"ten" is not a number',
            }
        ],
    }
    assert (second["kind"], second["line"], second["offset"]) == ("bad", 5, 41)
    assert second["errors"][0]["message"].startswith("expected 3 fields, found 1")
    assert third["record"] == "x,y,a\0b"
    assert [(e["field"], e["offset"]) for e in third["errors"]] == [
        ("id", 44),
        ("amount", 46),
        ("note", 48),
    ]


def test_rejects_come_in_pages(server, dataset):
    server.define(dataset, {"n": "integer"})
    execution = server.load(dataset, "n\n" + ("1\n" * 200 + "x\n") * 7)
    lines, cursor = [], {}

    while cursor is not None:
        page = server.get(f"executions/{execution['id']}/rejects", limit=3, **cursor)
        lines.append([reject["line"] for reject in page["items"]])
        cursor = page["next"] and {"cursor": page["next"]}

    assert lines == [[202, 403, 604], [805, 1006, 1207], [1408]]


def test_a_file_with_other_columns_fails_and_names_them(server, dataset):
    server.load(dataset, "a,b\n1,2\n")

    response = server.post(dataset, "a,secret\n1,2\n")

    problem = response.json()
    assert (response.status_code, problem["code"]) == (422, "columns_differ")
    assert response.headers["content-type"] == "application/problem+json"
    assert '"secret"' in problem["detail"]
    assert problem["execution"]["steps"]["validation"] == "validation_failed"
    assert server.rows(dataset) == [(1, 2)]
    assert "secret" not in str(server.events(dataset))


def test_a_failed_first_file_leaves_no_table(server, dataset):
    assert server.post(dataset, b"").json()["code"] == "empty_file"

    assert server.sql("SELECT to_regclass(%s)", f"data.{dataset}") == [(None,)]
    assert server.http.get(f"/v1/datasets/{dataset}").status_code == 404
    assert [each["status"] for each in server.executions(dataset)] == ["failed"]


def test_a_table_that_forebay_did_not_make_is_left_alone(server, dataset):
    server.sql(f"CREATE TABLE data.{dataset} AS SELECT 1 AS a")

    problem = server.post(dataset, "a\n2\n").json()

    assert (problem["code"], problem["execution"]["steps"]["load"]) == (
        "table_exists",
        "load_failed",
    )
    assert server.sql(f"TABLE data.{dataset}") == [(1,)]


def test_rows_that_a_trigger_drops_fail_the_load(server, dataset):
    table = server.load(dataset, "a\n1\n")["table"]
    server.sql(
        f"CREATE FUNCTION public.{dataset}() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN RETURN CASE WHEN NEW.a = 3 THEN NULL ELSE NEW END; END';"
        f"CREATE TRIGGER t BEFORE INSERT ON {table} "
        f"FOR EACH ROW EXECUTE FUNCTION public.{dataset}()"
    )

    assert server.post(dataset, "a\n2\n3\n").json()["code"] == "rows_unaccounted"
    assert server.rows(dataset) == [(1,)]


def test_headers_stay_text_in_sql(server, dataset):
    server.define(dataset, {'a"; DROP TABLE x; --': "string", "%s $1": "integer"})

    server.load(dataset, '"a""; DROP TABLE x; --",%s $1\n\'); --,1\n')

    assert server.rows(dataset) == [("'); --", 1)]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_posts_raw_and_multipart(server, dataset, tmp_path):
    (file := tmp_path / "my file.csv").write_bytes(numbered(0, 60_000))
    curl = [
        "curl",
        "-sS",
        "--fail",
        "--noproxy",
        "*",
        "-H",
        f"Authorization: Bearer {server.token}",
    ]
    url = f"{server.url}/v1/datasets/{dataset}/files"

    subprocess.run([*curl, "--data-binary", f"@{file}", url], check=True)
    subprocess.run([*curl, "-F", f"file=@{file}", f"{url}?force=true"], check=True)

    second, first = server.executions(dataset)
    assert (first["filename"], second["filename"]) == (None, "my file.csv")
    assert first["upload"]["content"]["sha256"] == second["upload"]["content"]["sha256"]
    assert len(server.rows(dataset)) == 120_000


def test_a_second_part_is_refused_and_nothing_loads(server, dataset):
    files = [("file", ("a.csv", b"a\n1\n")), ("file", ("b.csv", b"a\n2\n"))]

    response = server.http.post(f"/v1/datasets/{dataset}/files", files=files)

    assert (response.status_code, response.json()["code"]) == (400, "not_one_file")
    failed = server.latest(dataset, lambda each: each["status"] == "failed")
    assert failed["steps"]["acquisition"] == "upload_failed"
