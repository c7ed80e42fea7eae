"""What is erased leaves PostgreSQL, and Kafka's files."""

import uuid

from confluent_kafka.admin import AdminClient, ConfigResource

from tests.support.server import numbered
from tests.support.waiting import eventually


def in_kafkas_files(stack, prefix, mark):
    def holds(file):
        try:
            return mark.encode() in file.read_bytes()
        except FileNotFoundError:  # Kafka has renamed it, so look again
            return True

    return any(map(holds, (stack.folder / "kafka/log").glob(f"{prefix}.*/*.log*")))


def erased(server, execution):
    return eventually(lambda: server.again(execution)["erasure"] == "done", 120)


def test_everything_of_a_load_goes(installation, shared_stack, dataset):
    server, mark, kept = installation.start(), uuid.uuid4().hex, uuid.uuid4().hex
    server.define(dataset, {"id": "integer", "v": "string"}, {"primaryKey": ["id"]})
    server.load(dataset, f"id,v\n1,{kept}\n")
    file = f"id,v\n1,{mark}\n{mark},rejected\n" + "".join(f"{n},{mark}\n" for n in range(2, 70_000))
    failed = server.post(dataset, file, mode="upsert", expected_rows=1).json()["execution"]
    load = server.do(failed, "rerun", expected_rows=70_000)
    copy = server.load(dataset, file, mode="upsert")
    server.load(dataset, "id,v\n2,later\n", mode="upsert")
    assert copy["status"] == "duplicate"
    assert mark.encode() in installation.back_up()
    assert in_kafkas_files(shared_stack, installation.name, mark)

    deleted = server.delete(load, "everything").json()

    assert (deleted["status"], deleted["hidden"], server.rejects(load)) == ("rolled_back", True, [])
    assert mark.encode() not in installation.back_up()
    assert all(erased(server, each) for each in (load, failed, copy))
    eventually(lambda: not in_kafkas_files(shared_stack, installation.name, mark))
    assert server.act(failed, "rerun").json()["code"] == "bytes_erased"
    topic = ConfigResource("topic", f"{installation.name}.chunks")
    admin = AdminClient(server.kafka)
    settings = admin.describe_configs([topic])[topic].result()
    assert (settings["flush.messages"].value, settings["cleanup.policy"].value) == ("1", "compact")
    # Or Kafka would recopy each gigabyte that arrives, with nothing to erase.
    assert float(settings["min.cleanable.dirty.ratio"].value) == 1

    installation.kill(installation.worker)
    installation.erase_database()
    installation.replay()
    assert server.rows(dataset) == [(1, kept), (2, "later")]


def test_retention_takes_only_what_no_replay_needs(installation, dataset):
    server = installation.start(retention_days=1 / 86400, unfinished_hours=1 / 3600)
    with server.open_upload(dataset) as upload:
        upload.send(numbered(0, 60_000))
        abandoned = server.latest(dataset, bool)
    old = server.load(dataset, numbered(0, 2))
    overwrite = server.load(dataset, numbered(2, 4), mode="overwrite")
    later = server.load(dataset, numbered(4, 5))

    assert erased(server, old) and erased(server, abandoned)

    assert [server.again(each)["erasure"] for each in (overwrite, later)] == [None, None]
    left = {r.key().partition(b"/")[0].decode() for r in server.records("chunks") if r.value()}
    assert left == {overwrite["id"], later["id"]}
    assert server.act(overwrite, "rollback").json()["code"] == "bytes_erased"
    assert server.job(dataset, "verify").is_success


def test_by_default_only_abandoned_uploads_expire(installation, dataset):
    server = installation.start(unfinished_hours=1 / 3600)
    undone = server.do(server.load(dataset, numbered(0, 1)), "rollback")
    with server.open_upload(dataset) as upload:
        upload.send(numbered(0, 60_000))
        abandoned = server.latest(dataset, lambda each: each["status"] == "running")

    eventually(lambda: server.again(abandoned)["erasure"])

    assert server.again(undone)["erasure"] is None
