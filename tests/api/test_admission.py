"""Thresholds, approval, dry runs, and files that are sent twice."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import numbered

FIELDS = {"id": "integer", "label": "string", "amount": "number"}


def dirty(rejects, rows=100):
    return numbered(0, 0) + b"x,y,1\n" * rejects + numbered(rejects, rows, header=False)


def held(response):
    problem = response.json()
    assert (response.status_code, problem["code"]) == (409, "waiting_for_approval"), problem
    return problem["execution"]


def act(server, execution, action, **query):
    return server.http.post(f"/v1/executions/{execution['id']}/{action}", params=query)


@pytest.mark.parametrize(
    ("rejects", "of_dataset", "of_request", "status"),
    [
        (1, {}, {}, 200),
        (2, {}, {}, 409),
        (25, {}, {}, 409),
        (26, {}, {}, 422),
        (40, {"warn_percent": 40}, {}, 200),
        (1, {"warn_percent": 40}, {"warn_percent": 0}, 409),
        (1, {}, {"fail_percent": 0}, 422),
        (3, {"warn_percent": 50, "max_rejects": 2}, {}, 422),
    ],
)
def test_thresholds(server, dataset, rejects, of_dataset, of_request, status):
    server.define(dataset, FIELDS, thresholds=of_dataset)

    response = server.post(dataset, dirty(rejects), **of_request)

    execution = response.json().get("execution", response.json())
    assert response.status_code == status
    assert len(server.rows(dataset)) == (100 - rejects if status == 200 else 0)
    assert len(server.rejects(execution)) == execution["results"]["failed"] == rejects


def test_the_servers_thresholds(installation, dataset):
    server = installation.start(warn_percent=10)
    server.define(dataset, FIELDS)

    assert server.post(dataset, dirty(10)).status_code == 200


def test_validation_stops_early_past_max_rejects(server, dataset):
    server.define(dataset, FIELDS)

    execution = server.post(dataset, dirty(2_000_000, 0), max_rejects=10).json()["execution"]

    assert execution["results"]["total"] is None
    assert 10 < execution["results"]["processed"] < 200_000
    assert act(server, execution, "approve").json()["code"] == "not_waiting"


def test_a_waiting_file_holds_nothing_and_loads_once_when_approved(server, dataset):
    table = server.define(dataset, FIELDS)["table"]
    execution = held(server.post(dataset, dirty(5)))
    assert execution["steps"]["load"] == "waiting_to_load"
    assert execution["results"] == {"total": 100, "processed": 100, "passed": 95, "failed": 5}
    assert server.sql("SELECT pid FROM pg_locks WHERE relation = %s::regclass", table) == []
    server.load(dataset, numbered(-1, 0))

    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: act(server, execution, "approve"), range(3)))

    assert [(each.status_code, each.json()["load_number"]) for each in answers] == [(200, 2)] * 3
    assert (len(server.rows(dataset)), len(server.rejects(execution))) == (96, 5)
    assert act(server, execution, "terminate").json()["code"] == "already_ended"


def test_a_terminated_file_never_loads(server, dataset):
    server.define(dataset, FIELDS, require_approval=True)
    execution = held(server.post(dataset, dirty(0)))

    assert [act(server, execution, "terminate").json()["status"] for _ in "12"] == [
        "terminated"
    ] * 2

    assert act(server, execution, "approve").status_code == 409
    assert server.rows(dataset) == []


def test_a_running_load_can_be_terminated(server, dataset):
    table = server.define(dataset, FIELDS)["table"]
    with server.transaction() as blocker:
        blocker.execute(f"LOCK TABLE {table} IN EXCLUSIVE MODE")
        execution = server.post(dataset, numbered(0, 100_000), wait=0.5).json()

        assert act(server, execution, "terminate").json()["status"] == "terminated"

    server.load(dataset, numbered(0, 1))
    assert len(server.rows(dataset)) == 1


def test_an_approval_judges_by_the_current_definition(server, dataset):
    server.define(dataset, FIELDS)
    execution = held(server.post(dataset, dirty(5)))
    server.define(dataset, FIELDS, rules=["id >= 10"])

    again = held(act(server, execution, "approve"))

    assert (again["rows"]["ugly"], again["definition_version"]) == (10, 2)
    assert act(server, execution, "approve").json()["rows"]["inserted"] == 90


def test_an_older_file_overwrites_newer_data_only_when_forced(server, dataset):
    server.load(dataset, numbered(0, 10))
    execution = held(server.post(dataset, numbered(0, 2), mode="overwrite"))
    server.load(dataset, numbered(10, 11))

    refusal = act(server, execution, "approve")

    assert (refusal.status_code, refusal.json()["code"], len(server.rows(dataset))) == (
        409,
        "newer_data",
        11,
    )
    assert act(server, execution, "approve", force="true").json()["rows"]["deleted"] == 11


def test_row_counts_must_match(server, dataset):
    server.define(dataset, FIELDS, trailer=r"END (\d+)")

    assert server.post(dataset, dirty(0) + b"END 101\n").json()["code"] == "row_count_mismatch"
    assert server.post(dataset, dirty(0) + b"END 100\n", expected_rows=99).status_code == 422
    assert (
        server.load(dataset, dirty(0) + b"END 100\n", expected_rows=100)["rows"]["inserted"] == 100
    )


def test_a_dry_run_tells_what_would_happen_and_leaves_nothing(server, dataset):
    assert server.load(dataset, dirty(0), dry_run="true")["status"] == "validated"
    assert server.sql("SELECT to_regclass(%s)", f"data.{dataset}") == [(None,)]

    server.define(dataset, FIELDS, {"primaryKey": "id"})
    server.load(dataset, numbered(0, 10))
    dry = server.load(dataset, dirty(0), dry_run="true")

    assert (dry["rows"]["inserted"], dry["rows"]["ugly"]) == (90, 10)
    assert [hold["code"] for hold in dry["holds"]] == ["rejects_above_warning"]
    assert len(server.rows(dataset)) == 10


@pytest.mark.parametrize("rows", [3, 100_000])
def test_a_file_sent_twice_loads_once(server, dataset, rows):
    file = numbered(0, rows)
    with ThreadPoolExecutor(3) as pool:
        answers = sorted(
            pool.map(lambda _: server.load(dataset, file), range(3)), key=lambda e: e["status"]
        )
    *repeats, first = answers

    assert [(each["status"], each["duplicate_of"]) for each in repeats] == [
        ("duplicate", first["id"])
    ] * 2
    assert len(server.rows(dataset)) == rows
    assert server.load(dataset, file, force="true")["status"] == "loaded"
    assert server.load(dataset, file, trim="true")["status"] == "loaded"


def test_a_repeat_counts_only_while_the_first_still_does(server, dataset):
    a, b = numbered(0, 3), numbered(3, 6)

    def statuses(*loads):
        return [server.load(dataset, file, mode=mode)["status"][0] for file, mode in loads]

    assert statuses((a, "append"), (b, "append"), (a, "append")) == ["l", "l", "d"]
    a, b = numbered(0, 6), numbered(6, 12)
    assert statuses(*[(file, "overwrite") for file in (a, a, b, a)]) == ["l", "d", "l", "l"]
    assert statuses((numbered(0, 3), "append")) == ["l"]


@pytest.mark.parametrize("rows", [10, 30_000])
def test_a_corrected_resend_waits_and_can_replace(server, dataset, rows):
    first = server.load(dataset, numbered(0, rows), filename="day.csv")
    assert server.load(dataset, numbered(rows, 2 * rows), filename="day.csv")["status"] == "loaded"
    header, *lines = numbered(0, rows).replace(b"number 1 ", b"one ").splitlines(keepends=True)
    corrected = b"".join([header, *reversed(lines)])

    [hold] = held(server.post(dataset, corrected, filename="day.csv"))["holds"]
    assert f"replaces={first['id']}" in hold["message"]
    replacement = server.load(dataset, corrected, filename="day.csv", replaces=first["id"])

    assert (replacement["load_number"], replacement["rows"]["deleted"]) == (1, rows)
    assert server.get(f"executions/{first['id']}")["status"] == "rolled_back"
    table = server.rows(dataset)
    assert (len(table), table[rows - 2][1]) == (2 * rows, "item one of the file")
    assert server.post(dataset, corrected, replaces=first["id"]).json()["code"] == "cannot_replace"


def test_an_idempotency_key_makes_retries_safe(server, dataset):
    def post(file, key="k"):
        path = f"/v1/datasets/{dataset}/files?force=true"
        return server.http.post(path, content=file, headers={"Idempotency-Key": key})

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(post, [numbered(0, 60_000)] * 4))

    assert (
        len({(each.status_code, each.json()["id"], each.json()["status"]) for each in answers}) == 1
    )
    assert post(numbered(0, 1)).json()["code"] == "idempotency_key_reused"
    assert post(numbered(0, 60_000)).json()["id"] == answers[0].json()["id"]
    assert len(server.rows(dataset)) == 60_000
    assert post(numbered(0, 1), "another").json()["status"] == "loaded"


def test_an_approval_does_not_cover_a_correction_that_has_loaded_since(server, dataset):
    server.define(dataset, FIELDS)
    first = server.post(dataset, dirty(5), filename="a.csv").json()["execution"]
    server.load(dataset, dirty(0), filename="a.csv")

    again = act(server, first, "approve").json()["execution"]

    assert [hold["code"] for hold in again["holds"]] == [
        "rejects_above_warning",
        "corrected_resend",
    ]
    assert len(server.rows(dataset)) == 100
    assert act(server, first, "approve").json()["status"] == "loaded"


def test_an_approval_does_not_cover_an_overwrite_that_has_shrunk_since(server, dataset):
    server.define(dataset, FIELDS)
    server.load(dataset, dirty(0))
    waiting = server.post(dataset, dirty(1), mode="overwrite").json()["execution"]
    server.define(dataset, FIELDS, filters=[{"exclude": "id > 10"}])

    again = act(server, waiting, "approve").json()["execution"]

    assert "overwrite_shrinks" in [hold["code"] for hold in again["holds"]]
    assert len(server.rows(dataset)) == 100


def test_an_empty_replacement_waits(server, dataset):
    first = server.load(dataset, dirty(0))

    response = server.post(dataset, "id,label,amount\n", replaces=first["id"])

    assert response.json()["execution"]["holds"][0]["code"] == "overwrite_shrinks"


def test_a_requests_row_count_stands_in_for_the_trailer(server, dataset):
    server.define(dataset, FIELDS, trailer=r"END (\d+)")

    assert server.post(dataset, dirty(0)).json()["code"] == "trailer_missing"
    assert server.load(dataset, dirty(0), expected_rows=100)["rows"]["inserted"] == 100
    assert server.post(dataset, dirty(0), expected_rows=99).json()["code"] == "row_count_mismatch"
