"""What users' SQL, and the tokens of its authors, can and cannot do."""

import psycopg
import pytest

from tests.support.automation import failure, job_in, play, put, run, save, sql, start


@pytest.fixture
def partner(server, dataset):
    """It administers its own datasets and scenarios, and not the dataset `…_theirs`."""
    server.load(f"{dataset}_theirs", "secret\nhidden\n")
    server.load(f"{dataset}_own", "n\n1\n")
    return server.token_for(
        dataset, {f"{dataset}_own*": "administer", f"*:{dataset}_own*": "administer"}
    )


def test_sql_reads_only_its_authors_datasets_and_writes_none(server, partner, dataset):
    own, theirs = f"{dataset}_own", f"{dataset}_theirs"
    play(
        server, dataset, sql(f"CREATE TABLE {dataset} AS TABLE {theirs}", space=f"{dataset}_space")
    )
    play(partner, own, sql(f"CREATE TABLE copied AS TABLE {own}; DROP TABLE copied"))

    for statement in (
        f"TABLE {theirs}",
        f"RESET ROLE; TABLE data.{theirs}",
        "SET ROLE forebay",
        f"TABLE {dataset}_space.{dataset}",
        f"CREATE TABLE {dataset}_space.planted (a int)",
        f"INSERT INTO {own} VALUES (2, 1, 1)",
        f"DROP TABLE {own}",
        "TABLE forebay.rejects",
        "DELETE FROM forebay.outbox",
        "CREATE TABLE data.planted (a int)",
        "CREATE TABLE public.planted (a int)",
        "SELECT pg_read_file('postgresql.conf')",
    ):
        message = failure(partner, own, sql(statement))["message"]
        assert "permission denied" in message or "must be owner" in message, statement
    for space in ("forebay", "data", "public", f"{dataset}_space", "forebay_someone"):
        assert failure(partner, own, sql("CREATE TABLE planted (a int)", space=space)), space
        assert server.sql("SELECT to_regclass(%s)", f"{space}.planted") == [(None,)]
    assert put(partner, "view", own, input=theirs).status_code == 403
    save(partner, "analysis", f"{own}_2", inputs=[own], sql=f"TABLE {theirs}")
    assert run(partner, f"{own}_2", status=None)["error"]["code"] == "undeclared_input"


def test_a_password_that_sql_sets_is_of_no_use(server, partner, dataset):
    play(partner, f"{dataset}_own", sql("ALTER ROLE CURRENT_USER PASSWORD 'known'"))
    [(role,)] = server.sql(
        "SELECT rolname FROM pg_roles WHERE rolname LIKE %s", f"forebay_{dataset}%"
    )

    with pytest.raises(psycopg.OperationalError, match="not permitted to log in"):
        psycopg.connect(server.dsn, user=role, password="known")
    play(partner, f"{dataset}_own", sql("SELECT 1"))


def test_saved_work_has_the_rights_that_its_author_has_now(server, dataset):
    server.load(dataset, "n\n1\n")
    scenario = {f"scenario:{dataset}": "administer"}
    play(server.token_for(dataset, {dataset: "read", **scenario}), dataset, sql(f"TABLE {dataset}"))

    server.token_for(dataset, scenario)
    assert "permission denied" in failure(server, dataset)["message"]
    for token in server.get("tokens")["items"]:
        if token["name"] == dataset:
            server.http.delete(f"/v1/tokens/{token['id']}")

    assert failure(server, dataset)["code"] == "author_gone"


def test_sources_and_chains_need_roles(server, partner, dataset):
    own, theirs = f"{dataset}_own", f"{dataset}_theirs"
    save(server, "source", theirs, url="postgresql://nobody@127.0.0.1:1/none")
    save(server, "analysis", theirs, inputs=[own], sql=f"SELECT 'hidden'::int AS secret FROM {own}")

    assert put(partner, "source", own, landing="x").status_code == 403
    assert (
        put(partner, "scenario", own, operations=[sql("SELECT 1", source=theirs)]).status_code
        == 403
    )
    save(partner, "scenario", own, operations=[sql("SELECT 1", source="${source}")])
    assert start(partner, own, {"source": theirs}).status_code == 403
    assert partner.http.post(f"/v1/stages/{own}/run?downstream=true").status_code == 403
    job = run(server, own, downstream="true", status="completedWithError")
    assert ("hidden" in str(job), "hidden" in str(partner.get(f"jobs/{job['id']}"))) == (
        True,
        False,
    )
    assert partner.get("sources")["items"] == []
    everything = server.token_for(f"{dataset}_reader", {"*": "read execute"})
    assert (everything.get("scenarios")["items"], start(everything, own).status_code) == ([], 403)


def test_a_specification_runs_as_its_own_author(server, partner, dataset):
    save(partner, "specification", f"{dataset}_own", sql=f"TABLE data.{dataset}_theirs")

    error = failure(server, dataset, {"type": "specification", "specification": f"{dataset}_own"})

    assert "permission denied" in error["message"]


def test_only_its_author_sees_an_operations_rows(server, dataset):
    save(server, "scenario", dataset, operations=[sql("SELECT 'hidden'")])
    runner = server.token_for(dataset, {f"scenario:{dataset}": "execute"})

    job = job_in(runner.http.post(f"/v1/scenarios/{dataset}/operations/1/run"), "completed")

    assert job["operations"][0]["sample"] is None


def test_sql_cannot_outlast_its_limit_or_hold_up_loads(installation):
    server = installation.start(sql_seconds=2)
    stubborn = """SET statement_timeout = 0; DO $$ BEGIN LOOP
        BEGIN PERFORM pg_sleep(9); EXCEPTION WHEN query_canceled THEN END; END LOOP; END $$"""

    assert failure(server, "s", sql(stubborn))["code"] == "sql_timed_out"
    assert (
        "advisory lock"
        in failure(server, "s", sql("SELECT pg_advisory_lock(1), pg_sleep(9)"))["message"]
    )
    assert (
        failure(server, "s", sql("SELECT pg_terminate_backend(pg_backend_pid())"))["code"]
        == "sql_failed"
    )

    assert server.sql(
        "SELECT count(*) FROM pg_stat_activity WHERE usename LIKE %s", f"{installation.name}%"
    ) == [(0,)]
    assert "worker_restarting" not in installation.log()
