"""The examples, schedules and outside effects, through killed workers and a replay."""

import os
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from forebay import Client
from forebay.compose.local.folders import cache_folder
from forebay.compose.local.part import wait_until_ready
from forebay.compose.local.postgres import Postgres
from forebay.compose.local.state import State
from forebay.schemas.settings import Settings
from tests.support.automation import (
    ended,
    job_in,
    once_running,
    run,
    save,
    sql,
    start,
    statuses,
    tables_like,
)
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[3] / "examples"
BEST_DAYS = [(date(2026, 11, 5), Decimal("1136.39")), (date(2026, 11, 9), Decimal("389.00"))]


@pytest.fixture
def site(installation, tmp_path):
    installation.environment["FOREBAY_LANDING_DIR"] = str(tmp_path / "landing")
    (tmp_path / "landing" / "orders").mkdir(parents=True)
    return installation


def start_dying(site, point):
    site.api, site.worker = site.spawn("serve"), site.spawn("worker", planted=f"dies_at:{point}")
    site.wait_for("/readyz")
    return site.server


def replace_worker(site):
    assert site.worker.wait(60) == -9
    site.worker = site.spawn("worker")


@pytest.mark.parametrize("point", ["uploaded_by_run", "loaded_by_run"])
def test_the_examples_through_a_killed_worker_and_a_replay(site, tmp_path, point):
    server = start_dying(site, point)
    client, landing = Client(server.url, server.token), tmp_path / "landing" / "orders"
    basket = (EXAMPLES / "scenario" / "basket.json").read_bytes()
    assert len(client.apply(EXAMPLES / "pipeline") + client.apply(EXAMPLES / "scenario")) == 10
    client.schedules.switch("weekday_mornings", on=False, stage="orders")
    (landing / "1.csv").write_bytes((EXAMPLES / "pipeline" / "orders.csv").read_bytes())

    chain = client.stages.start("orders", downstream=True)
    assert site.worker.wait(60) == -9
    site.worker = site.spawn("worker", planted=f"dies_at:{point}:quotes")
    assert [each.tries for each in client.jobs.wait(chain).operations] == [2, 1, 1]
    quote = client.scenarios.start("quote", {"customer": "Weir Cycles", "discount": "0.1"}, basket)
    replace_worker(site)
    assert [each.tries for each in client.jobs.wait(quote).operations] == [1, 1, 1, 2]

    def state():
        tables = {
            name: server.rows(name) for name in ("orders", "daily_sales", "best_days", "quotes")
        }
        return tables, [
            server.get(kind) for kind in ("jobs", "stages", "scenarios", "schedules", "sources")
        ]

    before = state()
    assert (len(before[0]["orders"]), before[0]["best_days"]) == (8, BEST_DAYS)
    assert before[0]["quotes"] == [(quote.id, "Weir Cycles", 204, Decimal("135.00"))]
    assert tables_like(server, f"basket_{quote.id}") == []

    site.kill()
    site.erase_database()
    site.replay()
    site.start()
    assert state() == before
    (landing / "2.csv").write_text(
        "order_id,customer,postcode,ordered,quantity,amount,paid\n9,A,1,2026-12-01,1,500,true\n"
    )
    assert (
        client.stages.run("orders", downstream=True).operations[0].note == "It took 1 of 2 files."
    )
    client.scenarios.run("quote", {"customer": "Alder Print"}, basket)
    assert (len(server.rows("best_days")), server.rows("quotes")[1][3]) == (3, 150)
    assert client.apply(EXAMPLES / "pipeline") == ["schedule weekday_mornings of orders"]


@pytest.mark.parametrize(
    ("point", "words"), [("announced", "ran again"), ("sql_committed", "had committed")]
)
def test_an_outside_effect_happens_once(site, elsewhere, point, words):
    (url, query), server = elsewhere, start_dying(site, point)
    query("CREATE TABLE t (n int)")
    save(server, "source", "there", url=url)
    save(
        server,
        "scenario",
        "s",
        operations=[sql(f"INSERT INTO t VALUES ({n})", source="there") for n in (1, 2)],
    )

    job = job_in(start(server, "s"))
    replace_worker(site)

    assert words in ended(server, job)["operations"][0]["note"]
    assert query("TABLE t") == [(1,), (2,)]
    site.kill(site.worker)
    site.erase_database()
    site.replay()
    assert query("TABLE t") == [(1,), (2,)]


def test_an_effect_that_a_restarted_server_cannot_vouch_for_is_not_repeated(site, tmp_path):
    other = Postgres(tmp_path, cache_folder(Settings.from_environment(os.environ)))
    state = State(ports={"postgres": site.free_port()})

    def restart():
        other.stop()
        other.launch(state)
        wait_until_ready([other], state)

    try:
        restart()
        server = start_dying(site, "sql_committed")
        save(server, "source", "there", url=state.postgres_dsn)
        script = "CREATE TABLE IF NOT EXISTS t (n int); INSERT INTO t VALUES (1)"
        save(server, "scenario", "s", operations=[sql(script, source="there"), sql("SELECT 1")])
        job = job_in(start(server, "s"))
        site.worker.wait(60)
        restart()
        replace_worker(site)

        job = ended(server, job)
        assert (job["error"]["code"], statuses(job)) == ("outcome_unknown", ["failed", "skipped"])
        with psycopg.connect(state.postgres_dsn) as connection:
            assert connection.execute("TABLE t").fetchall() == [(1,)]
    finally:
        other.stop()


def test_a_job_that_keeps_meeting_crashes_is_given_up_and_tidies_up(site):
    server = site.start()
    save(server, "model", "m", columns=[{"name": "a"}])
    inputs = [{"name": site.name, "model": "m", "temporary": True}]
    save(
        server,
        "scenario",
        "s",
        inputs=inputs,
        operations=[sql(f"SELECT count(*), pg_sleep(600) FROM {site.name}")],
    )
    once_running(server, job := job_in(start(server, "s")), 1)

    for tries in (1, 2, 3):
        eventually(
            lambda tries=tries: server.get(f"jobs/{job['id']}")["operations"][1]["tries"] == tries
        )
        eventually(
            lambda: server.sql(
                "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND usename LIKE %s",
                f"{site.name}%",
            )
        )
        site.worker.kill()
        replace_worker(site)

    job = ended(server, job)
    assert (job["error"]["code"], statuses(job)) == ("worker_crashed", ["completed", "failed"])
    assert tables_like(server, f"{site.name}%") == []


def test_each_tick_fires_once_across_workers_and_restarts(site):
    server = site.start()
    second = site.spawn("worker", worker_name="second")
    save(server, "analysis", "clock", inputs=[], sql="SELECT 1 AS one")
    path = "/v1/stages/clock/schedules"
    server.http.put(f"{path}/often", json={"cron": "* * * * * ?"}).raise_for_status()
    server.http.put(f"{path}/off", json={"every": "1s", "enabled": False}).raise_for_status()

    def jobs():
        return list(server.pages("jobs", stage="clock"))

    eventually(lambda: len(jobs()) >= 4)
    site.kill(site.worker, second)
    known = len(jobs())
    site.spawn("worker"), site.spawn("worker", worker_name="second")
    eventually(lambda: len(jobs()) >= known + 3)
    server.http.delete(f"{path}/often").raise_for_status()

    ticks = {
        e["id"]: e["data"] for e in server.events("clock") if e["type"] == "forebay.schedule.ticked"
    }
    due, following = (
        [datetime.fromisoformat(t[key]) for t in ticks.values()] for key in ("due_at", "next_at")
    )
    assert due[1:] == following[:-1]
    assert any((after - at).seconds > 1 for at, after in zip(due, following, strict=True))
    assert sorted(job["id"] for job in jobs()) == sorted(
        t["job"] for t in ticks.values() if t["job"]
    )
    assert {job["schedule"] for job in jobs()} == {"often"}
    run(server, "clock")
