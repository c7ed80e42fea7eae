"""What happens while an upload is still arriving."""

import json

from tests.support.server import numbered
from tests.support.waiting import eventually


def copies_into(server, dataset):
    statement = "SELECT pid FROM pg_stat_activity WHERE state = 'active' AND query LIKE %s"
    return server.sql(statement, f'COPY %"{dataset}"%')


def test_rows_are_validated_before_the_last_chunk_is_sent(server, dataset):
    server.define(dataset, {"id": "integer", "label": "string", "amount": "number"})
    with server.open_upload(dataset) as upload:
        upload.send(numbered(0, 10) + b"x,y,z\n" + numbered(10, 60_000, header=False))

        running = server.latest(dataset, lambda each: each["rows"]["read"] > 0)
        results = [
            json.loads(record.value()) for record in server.records("validations") if record.value()
        ]
        assert any(result["execution"] == running["id"] for result in results)
        assert running["steps"]["acquisition"] == "uploading"
        assert running["steps"]["validation"] == "validating"
        assert [reject["line"] for reject in server.rejects(running)] == [12]
        assert server.rows(dataset) == []

        upload.send(numbered(60_000, 70_000, header=False))
        status, execution = upload.finish()

    assert (status, execution["rows"]["inserted"]) == (200, 70_000)
    assert [reject["line"] for reject in server.rejects(execution)] == [12]


def test_the_log_holds_the_bytes_and_tells_the_story(server, dataset):
    file = numbered(0, 80_000)
    execution = server.load(dataset, file)

    chunks = [r for r in server.records("chunks") if r.key().startswith(execution["id"].encode())]
    assert len(chunks) > 1
    assert b"".join(chunk.value() for chunk in chunks) == file
    events = server.events(dataset)
    assert [int(event["sequence"]) for event in events] == list(range(1, len(events) + 1))
    assert [event["type"] for event in events[-3:]] == [
        "forebay.dataset.defined",
        "forebay.validation.completed",
        "forebay.load.completed",
    ]
    assert "forebay.upload.completed" in [event["type"] for event in events]
    for event in events:
        assert (event["specversion"], event["subject"]) == ("1.0", dataset)
        assert event["data"]["execution"] == execution["id"]
    assert "item number" not in str(events)


def test_an_upload_that_breaks_off_loads_nothing(server, dataset):
    server.load(dataset, numbered(0, 1))
    with server.open_upload(dataset) as upload:
        upload.send(numbered(1, 60_000))
        server.latest(dataset, lambda each: each["status"] == "running" and each["rows"]["read"])

    failed = server.latest(dataset, lambda each: each["status"] == "failed")

    assert failed["steps"]["acquisition"] == "upload_failed"
    assert len(server.rows(dataset)) == 1
    eventually(lambda: not copies_into(server, dataset))
    assert server.load(dataset, numbered(5, 6))["load_number"] == 2


def test_an_unfinished_upload_steps_aside_for_a_complete_one(server, dataset):
    with server.open_upload(dataset) as slow:
        slow.send(numbered(0, 60_000))
        server.latest(dataset, lambda each: each["rows"]["read"] > 0)

        assert server.load(dataset, numbered(-1, 0))["load_number"] == 1

        status, execution = slow.finish()

    assert (status, execution["load_number"]) == (200, 2)
    assert [row[0] for row in server.rows(dataset)] == list(range(-1, 60_000))


def test_a_stalled_upload_gives_up_its_transaction(server, dataset):
    with server.open_upload(dataset) as slow:
        slow.send(numbered(0, 60_000))
        eventually(lambda: copies_into(server, dataset))

        eventually(lambda: not copies_into(server, dataset))

        status, execution = slow.finish()

    assert (status, execution["attempt"], len(server.rows(dataset))) == (200, 2, 60_000)


def test_a_stuck_load_holds_up_no_other_dataset(server, dataset):
    """It also outgrows the worker's buffer, so the rest of it must come from the log."""
    table = server.load(dataset, "id,text\n0,a\n")["table"]
    file = b"id,text\n" + b"".join(b"%d,%b\n" % (n, b"x" * 1000) for n in range(1, 130_000))
    with server.transaction() as blocker:
        blocker.execute(f"LOCK TABLE {table} IN EXCLUSIVE MODE")
        stuck = server.post(dataset, file, wait=0).json()

        for number in range(16):  # between them, they share its partition
            server.load(f"{dataset}_{number}", "a\n1\n")

        assert server.get(f"executions/{stuck['id']}")["status"] == "running"

    assert server.ended(stuck)["status"] == "loaded"
    assert server.sql(f"SELECT count(*), count(DISTINCT id) FROM {table}") == [(130_000, 130_000)]
