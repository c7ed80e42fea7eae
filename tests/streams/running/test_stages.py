"""Analyses, views, and how they depend on one another."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest

from tests.support.automation import job_in, note, put, run, save, statuses
from tests.support.waiting import eventually


def analysis(server, name, source, sql="SELECT * FROM {}", **more):
    return save(server, "analysis", name, inputs=[source], sql=sql.format(source), **more)


def stale(server, *names):
    return [server.get(f"stages/{name}")["stale"] for name in names]


def test_a_result_keeps_its_types_and_values(server, dataset):
    columns = """'007' AS code, '' AS empty, NULL::text AS nothing, 'NA' AS word, 1.50 AS exact,
        1e30::float8 AS large, true AS flag, date '2024-02-29' AS day, time '08:30' AS clock,
        timestamptz '2024-01-01 12:00+02' AS instant, interval '-1 day' AS span,
        '"123"'::jsonb AS document, ARRAY[1, 2] AS list, E'a\\n"b"' AS "Two Lines" """
    save(server, "analysis", dataset, inputs=[], sql=f"SELECT {columns};")

    run(server, dataset)

    assert server.rows(dataset) == [
        (
            *(
                "007",
                "",
                None,
                "NA",
                Decimal("1.50"),
                Decimal(10**30),
                True,
                date(2024, 2, 29),
                time(8, 30),
            ),
            *(datetime(2024, 1, 1, 10, tzinfo=UTC), timedelta(days=-1), "123", [1, 2], 'a\n"b"'),
        )
    ]


def test_a_value_that_no_dataset_holds_fails_the_run(server, dataset):
    query = "SELECT generate_series(1, 500)::float8 AS n UNION ALL SELECT 'NaN'"
    save(server, "analysis", dataset, inputs=[], sql=query)

    assert "forebay rejects" in run(server, dataset, status=None)["error"]["message"]
    assert server.rows(dataset) == []


def test_a_chain_runs_in_order_and_a_failure_stops_only_what_depends_on_it(server, dataset):
    a, b, broken, after, joined = (f"{dataset}_{n}" for n in ("z", "y", "x", "w", "v"))
    server.load(dataset, "n\n1\n2\n")
    analysis(server, a, dataset, "SELECT n + 1 AS n FROM {}")
    save(server, "view", b, input=a, where="n > 2")
    analysis(server, broken, dataset, "SELECT n / 0 AS n FROM {}")
    analysis(server, after, broken)
    save(
        server,
        "analysis",
        joined,
        inputs=[b, dataset],
        sql=f"SELECT * FROM {b} UNION ALL SELECT * FROM {dataset}",
    )

    job = run(server, dataset, downstream="true", status="completedWithError")

    assert {each["title"]: each["status"] for each in job["operations"]} == {
        **dict.fromkeys((dataset, a, b, joined), "completed"),
        broken: "failed",
        after: "skipped",
    }
    assert job["error"]["message"] == f"{broken}: PostgreSQL refused: division by zero."
    assert server.rows(joined) == [(3,), (1,), (2,)]
    process = server.pages("executions", process_id=job["process_id"], status="loaded")
    assert sorted(each["dataset"] for each in process) == sorted((a, b, joined))
    assert broken in [each["stage"] for each in server.get("status")["failed_jobs"]]
    assert "division" not in str(server.events(broken))


def test_a_cycle_is_refused_by_name(server, dataset):
    a, b = f"{dataset}_a", f"{dataset}_b"
    analysis(server, a, dataset)
    analysis(server, b, a)

    refusal = put(server, "view", dataset, input=b).json()

    assert (refusal["code"], refusal["detail"].count(dataset)) == ("cycle", 4)
    assert put(server, "view", dataset, input=dataset).json()["code"] == "cycle"


def test_an_input_must_be_declared(server, dataset):
    server.load(dataset, "n\n1\n")
    save(server, "analysis", f"{dataset}_a", inputs=[], sql=f"TABLE {dataset}")

    assert run(server, f"{dataset}_a", status=None)["error"]["code"] == "undeclared_input"


def test_a_rollback_makes_all_downstream_stale_until_each_has_run(server, dataset):
    a, b = f"{dataset}_a", f"{dataset}_b"
    server.load(dataset, "n\n1\n")
    wrong = server.load(dataset, "n\n" + "".join(f"{n}\n" for n in range(2, 50)))
    analysis(server, a, dataset, incremental=True)
    analysis(server, b, a, incremental=True)
    run(server, dataset, downstream="true")

    server.do(wrong, "rollback")

    assert stale(server, a, b) == [True, True]
    assert {a, b} <= set(server.get("status")["stale"])
    assert note(run(server, a)) == "It took everything, as its result was stale."
    assert stale(server, a, b) == [False, True]
    run(server, b)
    assert (stale(server, a, b), server.rows(b)) == ([False, False], [(1,)])


def test_an_incremental_run_takes_only_new_rows_and_a_rebuild_all(server, dataset):
    counts = f"{dataset}_counts"
    analysis(server, counts, dataset, "SELECT count(*) FROM {}", incremental=True)
    for rows in ("1\n2\n", "3\n", "4\n"):
        server.load(dataset, f"n\n{rows}")
        run(server, counts)

    assert note(run(server, counts)) == "Nothing is new."
    assert server.rows(counts) == [(2,), (1,), (1,)]
    run(server, counts, "rebuild")
    assert server.rows(counts) == [(4,)]


def test_an_upserting_stage_follows_updated_rows(server, dataset):
    latest = f"{dataset}_latest"
    for name in (dataset, latest):
        server.define(
            name, {"id": "integer", "v": "string"}, {"primaryKey": "id" if name == dataset else "v"}
        )
    analysis(
        server,
        latest,
        dataset,
        "SELECT * FROM {} ORDER BY _load, _line",
        incremental=True,
        mode="upsert",
    )
    server.load(dataset, "id,v\n1,a\n2,b\n3,a\n")
    run(server, latest)
    server.load(dataset, "id,v\n1,b\n", mode="upsert")

    assert run(server, latest)["operations"][0]["rows"] == 1
    assert sorted(server.rows(latest)) == [(1, "b"), (3, "a")]
    assert server.sql(
        "SELECT count(*) FROM pg_indexes WHERE tablename = %s AND indexdef ~ '_load'", dataset
    ) == [(1,)]


@pytest.mark.parametrize("seed", range(2))
def test_an_incremental_view_equals_its_selection_whatever_happens(server, dataset, seed):
    rng, view, live = random.Random(seed), f"{dataset}_view", []
    server.define(dataset, {"id": "integer", "v": "integer"}, {"primaryKey": "id"})
    save(server, "view", view, input=dataset, where="v < 5", incremental=True)
    for step in range(24):
        action = rng.choice(
            ["append"] * 3 + ["upsert", "overwrite", "rollback", "rerun", "undo_view", "vacuum"]
        )
        if action in ("append", "upsert", "overwrite"):
            ids = (
                rng.sample(range(40), 3)
                if action == "upsert"
                else range(100 * step, 100 * step + 9)
            )
            rows = "".join(f"{n},{rng.randrange(10)}\n" for n in ids)
            sent = server.post(dataset, f"id,v\n{rows}", mode=action).json()
            live.append(server.do(sent["execution"], "approve") if "execution" in sent else sent)
        elif action == "vacuum":
            server.sql(f"VACUUM {rng.choice(['', 'FULL'])} {server.table(dataset)}")
        elif action == "undo_view":
            for each in server.executions(view)[:1]:
                server.act(each, "rollback")
        elif live:
            server.act(live.pop(rng.randrange(len(live))), action)
        if rng.random() < 0.7:
            run(server, view)
            assert sorted(server.rows(view)) == sorted(
                r for r in server.rows(dataset) if r[1] < 5
            ), step


def test_a_load_sets_off_a_cascade_in_its_own_process(server, dataset):
    a, b = f"{dataset}_a", f"{dataset}_b"
    analysis(server, a, dataset, on_load=True, incremental=True)
    analysis(server, b, a, "SELECT sum(n) FROM {}", on_load=True)

    for n, total in ((1, 1), (2, 3)):
        server.load(dataset, f"n\n{n}\n", process_id=f"{dataset}-{n}")
        eventually(
            lambda n=n: (
                len(list(server.pages("jobs", process_id=f"{dataset}-{n}", status="completed")))
                == 2
            )
        )
        assert server.rows(b) == [(total,)]

    assert [each["cause"] for each in server.pages("jobs", stage=b)] == ["load", "load"]


def test_a_result_that_waits_holds_up_the_stage(server, dataset):
    copy = f"{dataset}_copy"
    server.define(copy, {"n": "integer"}, require_approval=True)
    analysis(server, copy, dataset, incremental=True)
    server.load(dataset, "n\n1\n")

    errors = [run(server, copy, status=None)["error"]["code"] for _ in range(2)]
    [waiting] = server.executions(copy)
    server.do(waiting, "approve")

    assert errors == ["waiting_for_approval"] * 2
    assert (note(run(server, copy)), server.rows(copy)) == ("Nothing is new.", [(1,)])


def test_columns_follow_the_query(server, dataset):
    def result(columns, status="completed"):
        save(server, "analysis", dataset, inputs=[], sql=f"SELECT {columns}")
        return run(server, dataset, status=status)

    result("1 AS a")
    result("1.5 AS a, 'x' AS b")
    assert server.rows(dataset) == [(Decimal("1.5"), "x")]
    assert "forebay drop" in result("2 AS c", "completedWithError")["error"]["message"]
    server.drop(dataset)
    result("2 AS c")
    assert server.rows(dataset) == [(2,)]


def test_a_job_can_be_rolled_back_rerun_and_read(server, dataset):
    a, b = f"{dataset}_a", f"{dataset}_b"
    server.load(dataset, "n\n1\n")
    analysis(server, a, dataset)
    analysis(server, b, a)
    job = run(server, a, downstream="true")

    server.do(job, "rollback")
    assert (server.rows(a), server.rows(b)) == ([], [])
    again = server.do(job, "rerun")

    assert statuses(job_in(server.http.get(f"/v1/jobs/{again['id']}"))) == ["completed"] * 2
    assert server.rows(b) == [(1,)]
    assert (
        f"run_stage {b}: completed with 1 rows"
        in server.http.get(f"/v1/executions/{job['id']}/log").text
    )


def test_a_deleted_dataset_starts_afresh(server, dataset):
    server.define(dataset, {"a": "integer"}, {"primaryKey": "a"})
    save(server, "analysis", dataset, inputs=[], sql="SELECT 1 AS a")
    run(server, dataset)

    deletion = server.http.delete(f"/v1/datasets/{dataset}", params={"confirm": dataset}).json()
    assert deletion["status"] == "dropped", deletion

    assert [
        server.http.get(f"/v1/{kind}/{dataset}").status_code for kind in ("datasets", "stages")
    ] == [404] * 2
    assert server.act(deletion, "rollback").json()["code"] == "dataset_deleted"
    assert server.load(dataset, "b\nx\nx\n")["created_dataset"]
    assert (server.rows(dataset), server.job(dataset, "verify").status_code) == (
        [("x",), ("x",)],
        200,
    )
