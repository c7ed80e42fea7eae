"""What was acknowledged survives, and takes effect once."""

import io
import signal
import threading
import zipfile
from contextlib import contextmanager

import psutil
import pytest
from confluent_kafka import Producer

from tests.support.server import numbered
from tests.support.waiting import eventually

ROWS = 150_000


@contextmanager
def load_held_half_way(server, dataset):
    """A trigger holds the COPY in the middle of the file for as long as the block lasts."""
    table = server.load(dataset, numbered(0, 1))["table"]
    key = hash(dataset) % 2**31
    server.sql(
        f"CREATE FUNCTION public.{dataset}() RETURNS trigger LANGUAGE plpgsql AS "
        f"'BEGIN PERFORM pg_advisory_xact_lock({key}); RETURN NEW; END';"
        f"CREATE TRIGGER hold BEFORE INSERT ON {table} FOR EACH ROW WHEN (NEW.id = {ROWS // 2}) "
        f"EXECUTE FUNCTION public.{dataset}()"
    )

    def held(other_than=None):
        waiting = "SELECT pid FROM pg_locks WHERE objid = %s AND NOT granted"
        return eventually(lambda: {pid for (pid,) in server.sql(waiting, key)} - {other_than}).pop()

    with server.transaction() as holder:
        holder.execute(f"SELECT pg_advisory_xact_lock({key})")
        response = server.post(dataset, numbered(1, ROWS), wait=0)
        assert response.status_code == 202
        held()
        yield response.json(), held


def assert_loaded_once(server, dataset, execution):
    assert server.ended(execution)["status"] == "loaded"
    counts = server.sql(f"SELECT count(*), count(DISTINCT id) FROM {server.table(dataset)}")
    assert counts == [(ROWS, ROWS)]
    loads = {e["id"] for e in server.events(dataset) if e["type"] == "forebay.load.completed"}
    assert len(loads) == 2


def test_a_restart_finishes_a_load_that_was_killed(installation, dataset):
    server = installation.start()
    with load_held_half_way(server, dataset) as (execution, _):
        installation.kill()

    installation.start()

    assert_loaded_once(server, dataset, execution)


def test_a_cut_connection_only_delays_a_load(installation, dataset):
    server = installation.start()
    with load_held_half_way(server, dataset) as (execution, held):
        server.sql("SELECT pg_terminate_backend(%s, 5000)", held())

    assert_loaded_once(server, dataset, execution)
    assert server.ended(execution)["crashes"] == 0
    assert installation.worker.poll() is None


def test_a_stopped_worker_is_no_crash(installation, dataset):
    server = installation.start()
    with load_held_half_way(server, dataset) as (execution, _):
        installation.worker.terminate()
        assert installation.worker.wait(60) == 0

    installation.spawn("worker")

    assert_loaded_once(server, dataset, execution)
    assert server.ended(execution)["crashes"] == 0


def test_a_frozen_worker_loses_its_datasets_and_cannot_write(installation, dataset):
    server = installation.start(worker_name="")
    with load_held_half_way(server, dataset) as (execution, _):
        installation.worker.send_signal(signal.SIGSTOP)
    installation.spawn("worker", worker_name="")
    server.ended(execution)

    installation.worker.send_signal(signal.SIGCONT)

    for number in range(4):
        server.load(f"{dataset}_{number}", "a\n1\n")
    assert_loaded_once(server, dataset, execution)


@pytest.mark.parametrize("table", ["outbox", "facts"])
def test_a_worker_that_froze_on_its_position_keeps_no_other_from_starting(
    installation, dataset, table
):
    """Both the ledger and the history update their partition's row, and then write this table."""
    server = installation.start(worker_name="")
    table = f"{installation.name}.{table}"
    with server.transaction() as holder:
        holder.execute(f"LOCK {table} IN SHARE MODE")
        posting = threading.Thread(target=server.post, args=(dataset, "a\n1\n"))
        posting.start()
        waiting = "SELECT pid FROM pg_locks WHERE relation = %s::regclass AND NOT granted"
        eventually(lambda: server.sql(waiting, table))
        installation.worker.send_signal(signal.SIGSTOP)

    installation.spawn("worker", worker_name="")

    server.latest(dataset, lambda each: each["status"] == "loaded")
    posting.join()
    assert server.rows(dataset) == [(1,)]


def test_a_file_that_outlives_three_workers_is_given_up(installation, dataset):
    server = installation.start()
    with load_held_half_way(server, dataset) as (execution, held):
        worker, backend = installation.worker, None
        for _ in range(3):
            backend = held(other_than=backend)
            installation.kill(worker)
            worker = installation.spawn("worker")

        assert server.ended(execution)["error"]["code"] == "worker_crashed"

    assert server.load(dataset, numbered(1, 2))["load_number"] == 2


def test_an_upload_whose_server_died_fails(installation, dataset):
    server = installation.start()
    with server.open_upload(dataset) as upload:
        upload.send(numbered(0, 60_000))
        execution = server.latest(dataset, lambda each: each["rows"]["read"] > 0)
        installation.kill()

    installation.start()

    assert server.ended(execution)["steps"]["acquisition"] == "upload_failed"
    assert server.sql("SELECT to_regclass(%s)", execution["table"]) == [(None,)]


def test_repeated_and_foreign_records_change_nothing(installation, dataset):
    server = installation.start()
    first = server.load(dataset, "a\n1\n")
    producer = Producer(server.kafka)
    for topic in ("chunks", "commands", "validations", "events"):
        for record in server.records(topic):
            for value in (record.value(), b"\xff not ours", None):
                producer.produce(record.topic(), value, record.key(), record.partition())
    assert producer.flush(30) == 0

    server.load(dataset, "a\n2\n")

    assert server.rows(dataset) == [(1,), (2,)]
    assert server.get(f"executions/{first['id']}") == first
    assert 'forebay_executions_total{outcome="loaded"} 2.0' in server.http.get("/metrics").text


def test_a_worker_refuses_a_database_that_does_not_match_the_log(installation, dataset):
    server = installation.start()
    server.load(dataset, "a\n1\n")
    installation.kill()

    def refusal(**settings):
        assert installation.spawn("worker", **settings).wait(60) == 1
        return installation.log().rpartition("Error: ")[2]

    assert "has 2 partitions" in refusal(partitions=3)
    assert "belongs to the topics" in refusal(topic_prefix=f"{installation.name}_other")
    server.sql(f"UPDATE {installation.name}.partitions SET commands_offset = 99")
    assert "emptied or replaced" in refusal()
    server.sql(f"INSERT INTO {installation.name}.migrations VALUES (999)")
    assert "A newer Forebay" in refusal()


def test_a_file_that_cannot_be_unpacked_fails_alone(installation, dataset):
    server = installation.start()
    psutil.Process(installation.worker.pid).rlimit(psutil.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        members.writestr("a.csv", numbered(0, ROWS))

    assert server.post(dataset, archive.getvalue()).json()["code"] == "unpacking_failed"
    assert server.load(dataset, numbered(0, 1))["load_number"] == 1


def test_a_waiting_file_and_its_approval_outlast_a_crash(installation, dataset):
    server = installation.start()
    server.define(dataset, {"a": "integer"}, require_approval=True)
    execution = server.post(dataset, "a\n1\n").json()["execution"]
    installation.kill(installation.worker)
    approval = server.http.post(f"/v1/executions/{execution['id']}/approve?wait=0")
    assert approval.status_code == 202

    installation.spawn("worker")

    server.latest(dataset, lambda each: each["status"] == "loaded")
    assert server.rows(dataset) == [(1,)]


def test_workers_share_the_datasets_and_take_over_from_a_killed_one(installation, dataset):
    server = installation.start(worker_name="")
    installation.spawn("worker", worker_name="")
    owners = f"SELECT count(DISTINCT owner) FROM {installation.name}.partitions"
    eventually(lambda: server.sql(owners) == [(2,)])
    names = [f"{dataset}_{number}" for number in range(6)]
    for name in names:
        server.load(name, "a\n1\n")

    installation.kill(installation.worker)

    assert [server.load(name, "a\n2\n")["load_number"] for name in names] == [2] * 6
