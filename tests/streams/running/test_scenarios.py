"""Scenarios: their operations, parameters and input tables."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest

from tests.support.automation import (
    ended,
    failure,
    job_in,
    once_running,
    play,
    put,
    save,
    sql,
    start,
    statuses,
    tables_like,
)
from tests.support.waiting import eventually


@pytest.fixture
def model(server, dataset):
    columns = [
        {"name": "n", "type": "integer", "constraints": {"required": True}},
        {"name": "price", "type": "number"},
    ]
    return save(server, "model", dataset, columns=columns)["name"]


def load(dataset, query, **more):
    return {"type": "load", "dataset": dataset, "sql": query, **more}


def test_operations_are_appended_inserted_changed_and_deleted(server, dataset):
    path = f"/v1/scenarios/{dataset}/operations"
    save(server, "scenario", dataset)

    for text, place in (("b", {}), ("a", {"before": "1"}), ("c", {"after": "1"})):
        server.http.post(path, json=sql(text), params=place).raise_for_status()
    server.http.put(f"{path}/3", json=sql("d")).raise_for_status()
    latest = server.http.delete(f"{path}/1").json()

    assert (latest["version"], [each["sql"] for each in latest["recipe"]["operations"]]) == (
        6,
        ["a", "d"],
    )
    assert [
        e["sql"] for e in server.get(f"scenarios/{dataset}", version=4)["recipe"]["operations"]
    ] == ["a", "b", "c"]
    assert server.http.put(f"/v1/scenarios/{dataset}", json=latest).json()["version"] == 6
    assert (
        server.http.post(path, json=sql("e"), params={"if_version": 5}).json()["code"]
        == "version_differs"
    )
    assert server.http.post(path, json=sql("e", id="2")).status_code == 400
    with ThreadPoolExecutor(5) as pool:
        list(
            pool.map(
                lambda n: server.http.post(path, json=sql(str(n))).raise_for_status(), range(5)
            )
        )
    assert len(server.get(f"scenarios/{dataset}")["recipe"]["operations"]) == 7
    server.http.delete(f"/v1/scenarios/{dataset}").raise_for_status()
    assert start(server, dataset).status_code == 404


def test_the_activity_log_shows_what_has_finished_so_far(server, dataset, model):
    inputs = [{"name": dataset, "model": model, "temporary": True}]
    save(
        server,
        "scenario",
        dataset,
        inputs=inputs,
        operations=[sql("SELECT 1"), sql("SELECT pg_sleep(100)"), sql("SELECT 3")],
    )
    response = start(server, dataset)
    once_running(server, job := job_in(response, "running"), 2)

    [listed] = server.pages("jobs", scenario=dataset, status="running")
    assert (response.status_code, statuses(listed)) == (
        202,
        ["completed", "completed", "running", "pending"],
    )
    assert tables_like(server, f"{dataset}%") == [f"{dataset}_{job['id']}"]
    assert server.do(job, "terminate")["status"] == "terminated"

    assert statuses(ended(server, job)) == ["completed", "completed", "failed", "skipped"]
    assert tables_like(server, f"{dataset}%") == []
    assert server.sql("SELECT FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(100)'") in (
        [],
        None,
    )


def test_a_failure_skips_the_rest_unless_it_may_continue(server, dataset):
    operations = (
        sql("SELECT 'one'::int", continue_on_error=True),
        sql("SELECT 1"),
        sql("SELECT 1/0"),
        sql("SELECT 1"),
    )

    job = play(server, dataset, *operations, status="completedWithError")

    assert statuses(job) == ["failed", "completed", "failed", "skipped"]
    assert '"one"' in job["error"]["message"]
    server.delete(job, "everything").raise_for_status()
    eventually(lambda: "erased" in server.get(f"jobs/{job['id']}")["error"]["message"])


def test_parameters_are_bound_or_quoted(server, dataset):
    nasty = "x\"; DROP TABLE t; --' $$ ${n} \\"
    query = """SELECT ${text} AS "${text}", '<${text}>' AS wrapped, 1 + ${n} AS sum,
        date '${day}' AS day, ${n} IS NULL AS open, '$${n};' AS escaped -- ${unknown}
        /* ${unknown} /* nested */ ; */ LIMIT ${n}"""
    parameters = {"text": nasty, "n": "2", "day": "2024-02-29", "mode": "overwrite"}

    play(server, dataset, load(dataset, query, mode="${mode}"), parameters=parameters)

    assert server.rows(dataset) == [(nasty, f"<{nasty}>", 3, date(2024, 2, 29), False, "${n};")]
    assert next(iter(server.types(dataset))) == nasty
    assert (
        failure(server, dataset, parameters=parameters | {"n": "1 OR true"})["code"] == "sql_failed"
    )


def test_sql_as_people_write_it(server, dataset):
    script = f"""CREATE FUNCTION {dataset}(n int) RETURNS int BEGIN ATOMIC
            SELECT CASE WHEN n > 0 THEN n END; END;
        SELECT {dataset}(n / ${{by}}) AS part, count(*),
               timestamp with time zone '${{day}}' + interval '${{by}} days' AS later
        FROM generate_series(2, 3) AS n GROUP BY n / ${{by}};"""
    save(
        server,
        "scenario",
        dataset,
        operations=[sql(script)],
        parameters={"by": "2", "day": "2024-01-01"},
    )

    job = job_in(server.http.post(f"/v1/scenarios/{dataset}/operations/1/run"), "completed")

    assert job["operations"][0]["sample"] == [
        {"part": "1", "count": "2", "later": "2024-01-03 00:00:00+00:00"}
    ]


@pytest.mark.parametrize(
    ("operation", "parameters", "code"),
    [
        (sql("SELECT ${missing}"), {}, "unknown_parameter"),
        ({"type": "drop_table", "table": "${missing}"}, {}, "unknown_parameter"),
        (sql("SELECT 1"), {"misspelt": "1"}, "unknown_parameter"),
        (load("d", "SELECT 1", mode="${mode}"), {"mode": "merge"}, "invalid_parameter"),
        (sql('SELECT 1 AS "${name}"'), {"name": "x" * 64}, "invalid_name"),
        (sql("DO $$ BEGIN PERFORM ${n}; END $$"), {"n": "1"}, "invalid_sql"),
        (sql("SELECT 1; COMMIT"), {}, "invalid_sql"),
        (sql("SELECT interval '${n}' day"), {"n": "1"}, "invalid_sql"),
        ({"type": "specification", "specification": "absent"}, {}, "specification_not_found"),
    ],
)
def test_what_is_wrong_is_refused_before_anything_runs(
    server, dataset, operation, parameters, code
):
    save(server, "scenario", dataset, operations=[sql("SELECT 1"), operation])

    refusal = start(server, dataset, parameters)

    assert (refusal.status_code, refusal.json()["code"]) == (400, code)
    assert list(server.pages("jobs", scenario=dataset)) == []


def test_twenty_parallel_runs_give_twenty_right_answers(server, dataset, model):
    total = load(dataset, "SELECT ${run}::int AS run, sum(n), count(*) FROM lines")
    inputs = [{"name": "lines", "model": model, "temporary": True}]
    save(
        server,
        "scenario",
        dataset,
        inputs=inputs,
        operations=[sql("UPDATE lines SET n = n * 2; SELECT pg_sleep(0.2)"), total],
    )

    def one(run):
        return play(
            server, dataset, parameters={"run": str(run)}, data={"lines": [{"n": run}] * run}
        )

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(one, range(1, 21)))

    assert sorted(server.rows(dataset)) == [(run, 2 * run * run, run) for run in range(1, 21)]
    assert tables_like(server, r"lines\_%") == []


def test_a_persistent_input_is_made_anew_and_replaces_only_its_like(server, dataset, model):
    table = f'"{dataset}".kept'
    save(
        server,
        "scenario",
        dataset,
        inputs=[{"name": "in", "model": model, "space": dataset, "table": "${table}"}],
    )
    exact = """{"parameters": {"table": "kept"},
        "data": [{"name": "in", "data": [{"n": 2, "price": 0.10000000000000000001}]}]}"""

    play(server, dataset, parameters={"table": "kept"}, data={"in": [{"n": 1}]})
    server.http.post(f"/v1/scenarios/{dataset}/run?wait=60", content=exact).raise_for_status()
    play(server, dataset, parameters={"table": "kept"})
    for records, words in (
        ([{"n": 1}, {"n": "x"}], "Record 2, n"),
        ([{"n": 1, "m": 2}], "m"),
        ([{"price": 1}], "n"),
    ):
        error = failure(server, dataset, parameters={"table": "kept"}, data={"in": records})
        assert (error["code"], words in error["message"]) == ("invalid_input", True)

    assert server.sql(f"TABLE {table}") == [(2, Decimal("0.10000000000000000001"))]
    server.sql(f'CREATE TABLE "{dataset}".mine (n int)')
    assert (
        failure(server, dataset, parameters={"table": "mine"}, data={"in": []})["code"]
        == "table_exists"
    )
    assert (
        start(server, dataset, {"table": "kept"}, {"other": []}).json()["code"] == "unknown_input"
    )
    assert "0.1000" not in str(server.events(f"scenario:{dataset}"))


def test_tables_in_another_database(server, dataset, model, elsewhere):
    url, query = elsewhere
    source = save(server, "source", dataset, url=url)
    server.load(dataset, "n,price\n1,1.50\n2,\n")
    there = {"source": dataset, "space": "work"}
    save(
        server,
        "specification",
        dataset,
        sql="SELECT sum(n) * ${by} AS total FROM t",
        **there,
        target={"dataset": f"{dataset}_total"},
    )

    job = play(
        server,
        dataset,
        {"type": "create_table", **there, "table": "t", "model": model},
        {
            "type": "copy_table",
            "table": dataset,
            "target": {**there, "table": "t", "mode": "append"},
        },
        sql("INSERT INTO t SELECT * FROM extra", **there),
        {
            "type": "copy_table",
            **there,
            "sql": "SELECT n + 1 AS n FROM t",
            "target": {**there, "table": "t", "mode": "overwrite"},
        },
        {"type": "copy_table", **there, "table": "t", "target": {**there, "table": "u"}},
        {
            "type": "copy_table",
            **there,
            "table": "t",
            "target": {"space": f"{dataset}_s", "table": "back"},
        },
        {"type": "specification", "specification": dataset},
        {"type": "drop_table", **there, "table": "t"},
        inputs=[{"name": "extra", "model": model, "temporary": True, **there}],
        parameters={"by": "10"},
        data={"extra": [{"n": 3}]},
    )

    assert [each["rows"] for each in job["operations"]] == [1, None, 2, 1, 3, 3, 3, 1, None]
    assert query("SELECT tablename FROM pg_tables WHERE schemaname = 'work'") == [("u",)]
    assert (
        query("SELECT n FROM work.u")
        == server.sql(f"SELECT n FROM {dataset}_s.back")
        == [(2,), (3,), (4,)]
    )
    assert server.rows(f"{dataset}_total") == [(90,)]
    assert f"pass-{dataset}" not in f"{source}{server.events(f'source:{dataset}')}"
    assert server.http.delete(f"/v1/sources/{dataset}").json()["code"] == "in_use"


def test_a_check_counts_what_is_wrong(server, dataset):
    server.load(dataset, "a,b\n1,5\n1,\n2,-1\n,3\n,4\n")
    check = {
        "type": "check",
        "table": dataset,
        "required": ["b"],
        "unique": ["a"],
        "rules": ["b > ${least}"],
        "min_rows": 6,
    }

    assert failure(server, dataset, check, parameters={"least": "0"})["message"] == (
        "Operation 1: Rows with no b: 1. Rows that repeat another's a: 1. "
        "Rows that break `b > ${least}`: 1. The row count is 5, below 6."
    )
    play(server, dataset, {"type": "check", "table": dataset, "rules": ["b > -2"], "max_rows": 5})


def test_loading_running_a_stage_exporting_and_rolling_back(server, dataset, landing):
    numbers, view = f"{dataset}_numbers", f"{dataset}_view"
    save(server, "view", view, input=numbers, where="n > 1")

    job = play(
        server,
        dataset,
        load(numbers, "SELECT generate_series(1, 2) AS n"),
        load(numbers, "SELECT 3 AS n"),
        load(numbers, "SELECT 3 AS n"),
        {"type": "run_stage", "stage": numbers, "downstream": True},
        {"type": "export", "table": view, "to": dataset, "file": "out.jsonl"},
        {"type": "rollback", "dataset": numbers},
    )

    assert job["operations"][2]["note"].startswith("Already loaded")
    assert ((landing / "out.jsonl").read_text(), server.rows(numbers)) == (
        '{"n":2}\n{"n":3}\n',
        [(1,), (2,)],
    )
    assert failure(server, dataset, load(numbers, "SELECT 1 AS m"))["code"] == "columns_differ"


def test_a_scenario_runs_another_to_a_bounded_depth(server, dataset, model):
    inputs = [{"name": name, "model": model, "temporary": True} for name in ("a", "b")]
    inner = load(dataset, "SELECT ${word} AS word, n FROM (TABLE a UNION ALL TABLE b) AS t")
    save(server, "scenario", f"{dataset}_0", inputs=inputs, operations=[inner])
    data = [{"name": "a", "input": "b"}, {"name": "b", "data": [{"n": "${n}"}]}]
    call = {
        "type": "run_scenario",
        "scenario": f"{dataset}_0",
        "parameters": {"word": "w${n}"},
        "data": data,
    }

    play(server, f"{dataset}_1", call, inputs=inputs, parameters={"n": "7"}, data={"b": [{"n": 5}]})

    assert server.rows(dataset) == [("w7", 5), ("w7", 7)]
    for depth in range(2, 9):
        outer = {
            "type": "run_scenario",
            "scenario": f"{dataset}_{depth - 1}",
            "parameters": {"n": "${n}"},
        }
        save(server, "scenario", f"{dataset}_{depth}", operations=[outer])
    play(server, f"{dataset}_7", parameters={"n": "8"})
    assert start(server, f"{dataset}_8", {"n": "1"}).json()["code"] == "too_deep"
    save(server, "scenario", dataset, operations=[{"type": "run_scenario", "scenario": dataset}])
    assert start(server, dataset).json()["code"] == "cycle"


def test_one_operation_answers_with_its_first_rows(server, dataset):
    save(
        server,
        "scenario",
        dataset,
        operations=[sql("SELECT ${missing}"), sql("SELECT generate_series(1, 50) AS n", id="look")],
    )

    [operation] = job_in(
        server.http.post(f"/v1/scenarios/{dataset}/operations/look/run"), "completed"
    )["operations"]

    assert (operation["rows"], operation["sample"]) == (50, [{"n": str(n)} for n in range(1, 21)])
    assert put(server, "scenario", dataset, operations=[{"type": "load"}]).status_code == 400
