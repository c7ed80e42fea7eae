"""Rollback, rerun, delete and drop, in the cases that the model does not play."""

import threading

import pytest

from tests.support.server import numbered
from tests.support.waiting import eventually

KEYED = {"id": "integer", "v": "string"}, {"primaryKey": ["id"]}


def refusal(response):
    assert response.status_code in (409, 422), response.text
    return response.json()["code"], response.json()["detail"]


def test_a_rollback_is_shown_first_recorded_and_repeatable(server, dataset):
    first = server.load(dataset, "a\n1\n2\n")
    server.load(dataset, "a\n3\n")

    preview = server.do(first, "rollback", dry_run="true")
    assert (preview["status"], preview["undone"]) == ("validated", [first["id"]])
    assert (preview["rows"]["deleted"], len(server.rows(dataset))) == (2, 3)

    undone = server.do(first, "rollback")
    assert server.do(first, "rollback") == undone
    assert server.rows(dataset) == [(3,)]
    assert [(a["what"], a["by"]) for a in undone["actions"]] == [
        ("sent", "admin"),
        ("rolled_back", "admin"),
    ]
    assert [e["status"] for e in server.executions(dataset)] == ["loaded", "rolled_back"]
    [event] = [e for e in server.events(dataset) if e["type"] == "forebay.execution.rolled_back"]
    assert (event["data"]["execution"], event["data"]["load_number"]) == (first["id"], 1)
    assert server.load(dataset, "a\n1\n2\n")["status"] == "loaded"


def test_a_rollback_blocks_no_reader_and_waits_for_none(server, dataset):
    table = server.load(dataset, "a\n1\n")["table"]
    overwrite = server.load(dataset, "a\n2\n3\n", mode="overwrite")
    with server.transaction() as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert reader.execute(f"SELECT sum(a) FROM {table}").fetchone() == (5,)

        server.do(overwrite, "rollback")

        assert reader.execute(f"SELECT sum(a) FROM {table}").fetchone() == (5,)
    assert server.rows(dataset) == [(1,)]


def test_going_back_is_refused_if_a_load_came_after_the_preview(server, dataset):
    first = server.load(dataset, "a\n1\n")
    server.load(dataset, "a\n2\n")

    assert refusal(server.job(dataset, "rollback", to=first["id"], if_loads=1))[0] == "newer_data"
    assert server.job(dataset, "rollback", to=first["id"], if_loads=2).is_success
    assert server.rows(dataset) == [(1,)]


def test_a_revived_key_is_named_and_nothing_changes(server, dataset):
    server.define(dataset, *KEYED)
    server.load(dataset, "id,v\n1,secret\n", filename="old.csv")
    overwrite = server.load(dataset, "id,v\n2,b\n", mode="overwrite")
    server.load(dataset, "id,v\n1,c\n")

    code, detail = refusal(server.act(overwrite, "rollback"))

    assert (code, "line 2 of" in detail, "old.csv" in detail) == ("key_conflict", True, True)
    assert server.rows(dataset) == [(2, "b"), (1, "c")]


@pytest.mark.parametrize("mode", ["overwrite", "upsert"])
def test_a_users_constraint_refuses_by_name_and_quotes_no_row(server, dataset, mode):
    table = server.define(dataset, *KEYED)["table"]
    server.load(dataset, "id,v\n1,secret\n")
    latest = server.load(dataset, "id,v\n1,b\n", mode=mode)
    server.sql(f"ALTER TABLE {table} ADD CONSTRAINT short CHECK (length(v) < 3)")

    code, detail = refusal(server.act(latest, "rollback"))

    assert (code, "short" in detail) == ("constraint_violated", True)
    assert server.rows(dataset) == [(1, "b")]
    assert "secret" not in str(server.events(dataset))


def test_rows_that_are_referred_to_stay_in_place_and_never_cascade(server, dataset):
    table = server.define(dataset, *KEYED)["table"]
    first = server.load(dataset, "id,v\n1,a\n2,b\n")
    overwrite = server.load(dataset, "id,v\n1,c\n3,d\n", mode="overwrite")
    child = f"public.{dataset}"
    server.sql(
        f"CREATE TABLE {child} (id bigint REFERENCES {table} ON DELETE CASCADE); "
        f"INSERT INTO {child} VALUES (1)"
    )

    server.do(overwrite, "rollback")
    assert server.rows(dataset) == [(1, "a"), (2, "b")]
    corrected = server.load(dataset, "id,v\n1,e\n", replaces=first["id"])
    code, detail = refusal(server.act(corrected, "rollback"))

    assert (code, dataset in detail) == ("rows_referenced", True)
    assert (server.rows(dataset), server.sql(f"TABLE {child}")) == ([(1, "e")], [(1,)])


def test_references_to_a_unique_index_of_the_users_hold_too(server, dataset):
    table = server.load(dataset, "id,v\n1,a\n2,b\n")["table"]
    server.sql(
        f"CREATE UNIQUE INDEX ON {table} (id); CREATE TABLE public.{dataset} "
        f"(id bigint REFERENCES {table} (id) ON DELETE CASCADE); "
        f"INSERT INTO public.{dataset} VALUES (1)"
    )
    overwrite = server.load(dataset, "id,v\n1,c\n3,d\n", mode="overwrite")
    server.load(dataset, "id,v\n4,e\n")

    server.do(overwrite, "rollback")

    assert server.rows(dataset) == [(1, "a"), (2, "b"), (4, "e")]
    assert server.sql(f"TABLE public.{dataset}") == [(1,)]


def test_a_refold_leaves_outside_changes_to_other_rows(server, dataset):
    table = server.define(dataset, *KEYED)["table"]
    server.load(dataset, "id,v\n1,a\n2,a\n")
    middle = server.load(dataset, "id,v\n1,b\n", mode="upsert")
    server.load(dataset, "id,v\n2,c\n", mode="upsert")
    server.sql(f"UPDATE {table} SET v = 'by hand' WHERE id = 2")

    server.do(middle, "rollback")

    assert server.rows(dataset) == [(1, "a"), (2, "by hand")]


def test_lost_shortcuts_cost_only_time(server, dataset):
    table = server.define(dataset, *KEYED)["table"]
    first = server.load(dataset, "id,v\n" + "".join(f"{n},a\n" for n in range(30_000)))
    second = server.load(dataset, "id,v\n-1,a\n")
    upsert = server.load(dataset, "id,v\n1,b\n-2,b\n", mode="upsert")
    [(images,)] = server.sql(
        "SELECT relation FROM forebay.before_images WHERE dataset = %s", dataset
    )
    [(key,)] = server.sql(
        "SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = %s::regclass", table
    )
    server.sql(f"TRUNCATE forebay.{images}; CLUSTER {table} USING {key.rpartition('.')[2]}")

    server.do(upsert, "rollback")
    server.do(second, "rollback")

    assert server.sql(f"SELECT count(*), max(v), max(_load) FROM {table}") == [
        (30_000, "a", first["load_number"])
    ]


def test_a_trigger_that_keeps_rows_fails_the_rollback(server, dataset):
    load = server.load(dataset, "a\n1\n")
    server.sql(
        f"CREATE FUNCTION public.{dataset}() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN RETURN NULL; END';"
        f"CREATE TRIGGER keep BEFORE DELETE ON {load['table']} FOR EACH ROW "
        f"EXECUTE FUNCTION public.{dataset}()"
    )

    assert refusal(server.act(load, "rollback"))[0] == "rows_unaccounted"
    assert server.again(load)["status"] == "loaded"


def test_a_failed_file_loads_by_a_rerun_once_the_definition_is_fixed(server, dataset):
    server.define(dataset, {"a": "integer"})
    failed = server.post(dataset, "a\n1.5\n", filename="a.csv").json()["execution"]
    server.define(dataset, {"a": "number"})
    uploaded = len(server.records("chunks"))

    again, twice = server.do(failed, "rerun"), server.do(failed, "rerun")

    assert (again["filename"], again["request"]["rerun_of"]) == ("a.csv", failed["id"])
    assert (twice["undone"], twice["load_number"]) == ([again["id"]], 1)
    assert (server.rows(dataset), len(server.records("chunks"))) == ([(1.5,)], uploaded)


def test_reruns_at_once_never_double_rows(server, dataset):
    load = server.load(dataset, numbered(0, 5000))
    threads = [threading.Thread(target=server.do, args=(load, "rerun")) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert len(server.rows(dataset)) == 5000
    assert sorted(e["status"] for e in server.executions(dataset)) == [
        "loaded",
        *["rolled_back"] * 4,
    ]


def test_a_rerun_that_fails_leaves_the_live_load(server, dataset):
    load = server.load(dataset, "a,b\n1,2\n")

    assert refusal(server.act(load, "rerun", expected_rows=5))[0] == "row_count_mismatch"
    assert (server.again(load)["status"], server.rows(dataset)) == ("loaded", [(1, 2)])


def test_corrected_options_retype_a_dataset_that_has_no_other_load(server, dataset):
    misread = server.load(dataset, "a;b\n1;2\n", delimiter="none")

    server.do(misread, "rerun", delimiter=";")

    assert (server.types(dataset), server.rows(dataset)) == (
        {"a": "integer", "b": "integer"},
        [(1, 2)],
    )
    assert server.load(dataset, "a;b\n3;4\n")["warnings"] == []


def test_a_rolled_back_file_no_longer_settles_how_dates_are_read(server, dataset):
    server.define(dataset, {"d": "date"})
    server.do(server.load(dataset, "d\n01/02/2024\n", date_order="mdy"), "rollback")

    assert server.post(dataset, "d\n03/04/2024\n").json()["code"] == "ambiguous_values"


def test_a_rerun_does_not_double_a_copy_that_has_loaded_since(server, dataset):
    first = server.load(dataset, "a\n1\n")
    server.do(first, "rollback")
    second = server.load(dataset, "a\n1\n")

    assert server.do(first, "rerun")["duplicate_of"] == second["id"]


def test_a_terminated_file_can_be_rerun(server, dataset):
    server.define(dataset, {"a": "integer"})
    waiting = server.post(dataset, "a\n1\n2\n3\n4\nx\n").json()["execution"]
    assert refusal(server.act(waiting, "rerun"))[0] == "not_ended"
    assert refusal(server.act(waiting, "rollback"))[0] == "not_loaded"
    assert refusal(server.delete(waiting, "everything"))[0] == "not_ended"
    server.do(waiting, "terminate")

    assert server.do(waiting, "rerun", warn_percent=50)["rows"]["inserted"] == 4


def test_terminating_stops_an_upload_in_progress(server, dataset):
    with server.open_upload(dataset) as upload:
        upload.send(numbered(0, 60_000))
        running = server.do(server.latest(dataset, bool), "terminate")

        def is_answered():
            upload.send(numbered(0, 1, header=False))
            return upload.is_answered()

        eventually(is_answered)
        assert upload.answer()[1]["code"] == "terminated"
    assert refusal(server.act(running, "rerun"))[0] == "upload_incomplete"


def test_terminating_passes_a_definition_that_waits_for_the_load(server, dataset):
    table = server.define(dataset, {"a": "integer"})["table"]
    with server.transaction() as holder:
        holder.execute(f"LOCK TABLE {table}")
        stuck = server.post(dataset, "a\n1\n", wait=0).json()
        server.http.put(
            f"/v1/datasets/{dataset}?wait=0",
            json={"fields": [{"name": "a", "type": "integer", "title": "A"}]},
        )

        assert server.do(stuck, "terminate")["status"] == "terminated"
    assert server.rows(dataset) == []


def test_a_drop_is_a_job_that_the_next_load_or_a_rollback_undoes(server, dataset):
    table = server.define(dataset, *KEYED)["table"]
    server.load(dataset, "id,v\n1,a\n")
    assert (
        server.http.delete(f"/v1/datasets/{dataset}/table").json()["code"] == "confirmation_needed"
    )
    server.sql(f"CREATE VIEW public.{dataset} AS TABLE {table}")
    assert f"view {dataset}" in refusal(server.drop(dataset))[1]
    server.sql(f"DROP VIEW public.{dataset}")

    drop = server.drop(dataset).json()

    assert (drop["kind"], drop["status"], server.executions(dataset)[0]) == (
        "drop",
        "dropped",
        drop,
    )
    assert server.sql("SELECT to_regclass(%s)", table) == [(None,)]
    assert server.http.get(f"/v1/datasets/{dataset}/rows").json()["code"] == "no_table"
    server.define(dataset, {"other": "integer"})
    assert refusal(server.act(drop, "rollback"))[0] == "definition_changed"
    server.define(dataset, *KEYED)
    assert server.load(dataset, "id,v\n2,b\n2,c\n", warn_percent=50)["rows"]["ugly"] == 1
    server.do(drop, "rollback")
    assert server.rows(dataset) == [(1, "a"), (2, "b")]


def test_the_scopes_of_a_deletion(server, dataset):
    hidden, emptied = server.load(dataset, "a\n1\n"), server.load(dataset, "a\n2\n")

    assert server.delete(hidden, "log").json()["hidden"]
    assert server.delete(emptied, "rows").json()["status"] == "rolled_back"

    assert server.rows(dataset) == [(1,)]
    assert [each["id"] for each in server.executions(dataset)] == [emptied["id"]]
    listed = server.pages(f"datasets/{dataset}/executions", hidden="true")
    assert [each["id"] for each in listed] == [hidden["id"]]
    assert server.http.delete(f"/v1/executions/{hidden['id']}").status_code == 400
    again = server.do(emptied, "rerun")
    assert again["id"] in refusal(server.delete(emptied, "everything"))[1]


def test_the_history_is_filtered(server, dataset):
    first = server.load(dataset, "a\n1\n", filename="Day_1.csv", process_id=dataset)
    second = server.load(dataset, "a\n2\n", filename="dayx2.csv")
    server.do(first, "rollback")

    def found(path=f"datasets/{dataset}/executions", **query):
        return [each["id"] for each in server.pages(path, **query)]

    for query in (
        {"status": "rolled_back"},
        {"filename": "day_*"},
        {"until": second["started_at"]},
    ):
        assert found(**query) == [first["id"]]
    assert found("executions", process_id=dataset) == [first["id"]]
    assert found(since=second["started_at"], sender="admin") == [second["id"]]
    assert found(sender="nobody") == found(since="2999-01-01") == []
    assert len(found(kind="rollback")) == 1
    assert server.http.get("/v1/executions?since=soon").status_code == 400


def test_verify_and_rebuild(server, dataset):
    table = server.load(dataset, "a\n1\n2\n3\n")["table"]
    assert server.job(dataset, "verify").json()["status"] == "completed"
    server.sql(
        f"DELETE FROM {table} WHERE a = 1; UPDATE {table} SET a = 9 WHERE a = 2; "
        f"INSERT INTO {table} SELECT * FROM {table} WHERE a = 3; "
        f"INSERT INTO {table} VALUES (7, 0, 0)"
    )

    for action in ("verify", "rebuild"):
        code, detail = refusal(server.job(dataset, action))
        assert (code, "2 added, 1 changed, 1 removed" in detail) == ("outside_changes", True)
    assert len(server.rows(dataset)) == 4
    assert server.job(dataset, "rebuild", force="true").is_success
    assert server.rows(dataset) == [(1,), (2,), (3,)]

    server.sql(f"DROP TABLE {table}")
    assert refusal(server.job(dataset, "verify"))[0] == "table_missing"
    assert server.job(dataset, "rebuild").is_success
    assert server.rows(dataset) == [(1,), (2,), (3,)]


def test_verdicts_are_final(server, dataset):
    server.define(dataset, *KEYED, rules=["id < 5"], filters=[{"exclude": "v == 'test'"}])
    server.load(dataset, "id,v\n1,a\n1,again\n7,b\n2,test\n3\n", warn_percent=100)
    server.define(dataset, *KEYED, rules=["id > 1"])

    server.do(server.load(dataset, "id,v\n9,z\n", mode="overwrite"), "rollback")

    assert server.rows(dataset) == [(1, "a")]


def test_a_key_that_was_deleted_by_hand_and_loaded_again_still_folds(server, dataset):
    table = server.load(dataset, "id,v\n1,a\n2,a\n3,first\n3,last\n")["table"]
    server.sql(f"DELETE FROM {table} WHERE id = 2 OR v = 'first'")
    server.define(dataset, *KEYED)
    server.load(dataset, "id,v\n2,b\n")

    assert server.job(dataset, "verify").is_success
    server.do(
        server.load(dataset, "id,v\n7,c\n8,c\n9,c\n", mode="overwrite"), "rollback", force="true"
    )
    assert server.rows(dataset) == [(1, "a"), (3, "last"), (2, "b")]


def test_a_rerun_displaces_a_replacement_that_has_another_number(server, dataset):
    first = server.load(dataset, "a\n1\n")
    server.drop(dataset)
    corrected = server.load(dataset, "a\n2\n", replaces=first["id"])

    assert server.do(first, "rerun")["undone"] == [corrected["id"]]
    assert server.rows(dataset) == [(1,)]


def test_a_long_fold_of_the_same_keys_is_exact(server, dataset):
    server.define(dataset, *KEYED)
    files = (
        "id,v\n" + "".join(f"{n},{file if n else 0}\n" for n in range(1500)) for file in range(12)
    )
    loads = [server.load(dataset, file, mode="upsert") for file in files]

    for load in (loads[3], loads[-1]):
        server.do(load, "rollback")

    counts = f"SELECT v, _load, count(*) FROM {loads[0]['table']} GROUP BY 1, 2 ORDER BY 2"
    assert server.sql(counts) == [("0", 1, 1), ("10", 11, 1499)]
