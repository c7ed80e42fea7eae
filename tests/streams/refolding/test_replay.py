"""The database follows from the log."""

import json
from urllib.parse import quote

from confluent_kafka import Producer

from tests.streams.reading.unpacking.packing import packed_by
from tests.support.waiting import eventually

KEYED = {"id": "integer", "v": "string"}, {"primaryKey": ["id"]}


def test_an_old_backup_is_brought_up_to_date_and_no_event_is_sent(installation):
    server = installation.start()
    refers = {
        "foreignKeys": [{"fields": "id", "reference": {"resource": "z_parent", "fields": "id"}}]
    }
    server.define("z_parent", *KEYED)
    server.define("child", {"id": "integer"}, refers)
    server.load("z_parent", "id,v\n1,a\n")
    gone = [server.load("z_parent", "id,v\n2,b\n"), server.load("child", "id\n2\n")]
    retyped = server.load("retyped", "a\n1\n")
    server.load("dropped", "a\n1\n")
    server.sql(f"CREATE INDEX own ON {gone[0]['table']} (v)")
    backup = installation.back_up()
    for execution in (*reversed(gone), retyped):
        server.delete(execution, "rows").raise_for_status()
    server.load("z_parent", "id,v\n1,c\n3,d\n", mode="upsert")
    server.define("z_parent", {**KEYED[0], "more": "date"}, KEYED[1])
    server.load("child", "id\n3\n9\n", warn_percent=50)
    server.load("retyped", "b,c\nx,2024-01-31\n")
    server.drop("dropped")
    server.load("new", "a\n1\n", filename="new.csv")
    names = ("z_parent", "child", "retyped", "new")
    before = (
        installation.settled_history(),
        list(map(server.rows, names)),
        len(server.records("events")),
    )
    installation.kill(installation.worker)

    installation.restore(backup)
    report = installation.replay()

    after = (
        installation.settled_history(),
        list(map(server.rows, names)),
        len(server.records("events")),
    )
    assert after == before
    assert (report["loads"], installation.replay()["datasets"]) == (4, [])
    schema = f"{installation.name}_data"
    assert server.sql(
        f"SELECT to_regclass('{schema}.dropped') IS NULL, to_regclass('{schema}.own') IS NULL"
    ) == [(True, False)]
    installation.spawn("worker")
    assert server.load("child", "id\n1\n8\n", warn_percent=50)["rows"]["ugly"] == 1
    assert (
        server.post("new", "a\n1\n\n", filename="new.csv").json()["code"] == "waiting_for_approval"
    )
    assert server.get("datasets/z_parent")["version"] == 2


def test_a_running_worker_decides_nothing_on_a_restored_database(installation, dataset):
    server = installation.start()
    server.load(dataset, "a\n1\n")
    backup = installation.back_up()
    server.load(dataset, "a\n2\n")

    installation.restore(backup)

    assert server.load(dataset, "a\n3\n")["load_number"] == 3
    assert server.rows(dataset) == [(1,), (2,), (3,)]
    events = {json.dumps(each) for each in server.events(dataset)}
    assert sorted(int(json.loads(each)["sequence"]) for each in events) == list(
        range(1, len(events) + 1)
    )


def test_tables_that_outlast_forebays_own_are_taken_back(installation, dataset):
    server = installation.start()
    table = server.define(dataset, *KEYED)["table"]
    server.load(dataset, "id,v\n1,a\n2,b\n")
    installation.kill(installation.worker)
    server.sql(f"DROP SCHEMA {installation.name} CASCADE; DELETE FROM {table} WHERE id = 1")

    installation.replay()

    assert server.rows(dataset) == [(1, "a"), (2, "b")]


def test_a_load_whose_rows_come_out_otherwise_stops_only_its_dataset(installation, dataset):
    server = installation.start()
    load = server.load(dataset, "a\n1\n")
    server.load("sound", "a\n1\n")
    installation.kill(installation.worker)
    installation.erase_database()

    installation.spawn("worker", planted="misreads_numbers_in:" + dataset)

    eventually(lambda: "replay_ended" in installation.log())
    assert server.load("sound", "a\n2\n")["load_number"] == 2
    refusal = server.post(dataset, "a\n2\n").json()
    assert (refusal["code"], load["id"] in refusal["detail"]) == ("table_behind_log", True)
    assert installation.replay()["datasets"] == [dataset]
    server.do(refusal["execution"], "rerun")
    assert server.rows(dataset) == [(1,), (2,)]


def test_an_archive_is_opened_with_the_password_that_it_had(installation, dataset):
    server, path = installation.start(), f"/v1/datasets/{quote(dataset)}/archive-password"
    server.http.put(path, json={"password": "first"}).raise_for_status()
    server.load(dataset, packed_by("zip -P first", {"a.csv": b"a\n1\n", "b.csv": b"a\n2\n"}))
    server.http.put(path, json={"password": "second"}).raise_for_status()

    assert server.job(dataset, "verify").is_success


def test_a_log_of_a_newer_format_or_with_a_gap_is_refused(installation, dataset):
    server = installation.start()
    server.load(dataset, "a\n1\n")
    installation.kill()
    last, producer = server.records("events")[-1], Producer(server.kafka)

    def after_adding(**changes):
        event = json.dumps({**json.loads(last.value()), **changes})
        producer.produce(last.topic(), event, last.key(), last.partition())
        assert producer.flush(30) == 0
        return installation.replay(check=False)

    assert "The log lacks event" in after_adding(sequence="99")
    assert "A newer Forebay" in after_adding(sequence="100", formatversion=2)
