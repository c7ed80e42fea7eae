"""One test for each row of the architecture's tables of what a crash leaves behind."""

import signal
from contextlib import suppress

import httpx
import pytest

from tests.support.server import numbered
from tests.support.waiting import eventually

ROWS = 60_000
FILE = numbered(0, ROWS) + b"ugly,row,1\n"


def counts(server, table):
    return server.sql(f"SELECT count(*), count(DISTINCT id) FROM {table}")[0]


def sequences(server, dataset, kind):
    return [e["sequence"] for e in server.events(dataset) if e["type"] == f"forebay.{kind}"]


def replace_worker(installation, **options):
    installation.worker.terminate()
    installation.worker.wait()
    installation.worker = installation.spawn("worker", **options)


def assert_died(process):
    assert process.wait(60) == -signal.SIGKILL


@pytest.fixture
def table(installation, dataset):
    fields = {"id": "integer", "label": "string", "amount": "number"}
    return installation.start().define(dataset, fields)["table"]


@pytest.mark.parametrize(("point", "status"), [("started", "failed"), ("uploaded", "loaded")])
def test_the_api_dies(installation, dataset, table, point, status):
    server = installation.server
    installation.kill(installation.api)
    api = installation.spawn("serve", planted=f"dies_at:{point}")
    installation.wait_for("/healthz")

    with suppress(httpx.TransportError):
        server.post(dataset, FILE)
    assert_died(api)

    installation.spawn("serve")
    installation.wait_for("/healthz")
    assert server.ended(server.latest(dataset, bool))["status"] == status
    assert counts(server, table) == ((ROWS, ROWS) if status == "loaded" else (0, 0))


@pytest.mark.parametrize(
    ("point", "rows_left", "events_left"),
    [
        ("copied", 0, 0),
        ("acknowledged", 0, 0),
        ("decided", 0, 0),
        ("committed", ROWS, 0),
        ("sent", ROWS, 1),
        ("projected", ROWS, 1),
    ],
)
def test_the_worker_dies_in_a_load(installation, dataset, table, point, rows_left, events_left):
    server = installation.server
    replace_worker(installation, planted=f"dies_at:{point}")

    execution = server.post(dataset, FILE, wait=0).json()
    assert_died(installation.worker)
    assert counts(server, table)[0] == rows_left
    assert len(sequences(server, dataset, "load.completed")) == events_left

    installation.spawn("worker")
    assert server.ended(execution)["status"] == "loaded"
    assert counts(server, table) == (ROWS, ROWS)
    assert [reject["line"] for reject in server.rejects(execution)] == [ROWS + 2]
    assert len(set(sequences(server, dataset, "load.completed"))) == 1


@pytest.mark.parametrize(
    ("point", "rows_left"), [("refolded", 3), ("decided", 3), ("committed", 2)]
)
def test_the_worker_dies_in_a_rollback(installation, dataset, table, point, rows_left):
    server = installation.server
    server.load(dataset, numbered(0, 2))
    overwrite = server.load(dataset, numbered(2, 5), mode="overwrite")
    eventually(lambda: server.sql(f"SELECT count(*) FROM {installation.name}.outbox") == [(0,)])
    replace_worker(installation, planted=f"dies_at:{point}")

    assert server.act(overwrite, "rollback", wait=0).status_code == 202
    assert_died(installation.worker)
    assert counts(server, table)[0] == rows_left

    installation.spawn("worker")
    eventually(lambda: server.again(overwrite)["status"] == "rolled_back")
    assert [row[0] for row in server.rows(dataset)] == [0, 1]
    assert len(set(sequences(server, dataset, "execution.rolled_back"))) == 1


@pytest.mark.parametrize("point", ["projected", "refolded"])
def test_the_worker_dies_in_a_replay(installation, dataset, table, point):
    server = installation.server
    for start in (0, 2):
        server.load(dataset, numbered(start, start + 2))
    installation.kill(installation.worker)
    installation.erase_database()

    assert_died(installation.spawn("worker", planted=f"dies_at:{point}"))
    assert server.sql("SELECT to_regclass(%s)", table) == [(None,)]

    installation.spawn("worker")
    assert server.load(dataset, numbered(4, 5))["load_number"] == 3
    assert counts(server, table) == (5, 5)


def test_a_file_that_crashes_the_code_fails_alone(installation, dataset, table):
    server = installation.server
    replace_worker(installation, planted="chokes_on:raising")

    assert server.post(dataset, numbered(0, 1) + b"1,poison,1\n").json()["code"] == "internal_error"

    assert server.load(dataset, numbered(0, 1))["load_number"] == 1
    assert "poison" not in installation.log().replace('b\\"poison\\"', "")


def test_a_file_that_kills_its_worker_takes_no_other_with_it(installation, dataset, table):
    server = installation.server
    installation.kill(installation.worker)
    posted = [(dataset, numbered(0, 1) + b"1,poison,1\n"), (dataset, FILE), ("other", FILE)]
    deadly, *others = (server.post(name, file, wait=0).json() for name, file in posted)

    for _ in range(3):
        assert_died(installation.spawn("worker", planted="chokes_on:dying"))
    installation.spawn("worker", planted="chokes_on:dying")

    assert server.ended(deadly)["error"]["code"] == "worker_crashed"
    assert [server.ended(each)["status"] for each in others] == ["loaded", "loaded"]
