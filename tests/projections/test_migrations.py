"""Migrations run forward, once, and keep an older worker out."""

from forebay.projections import database
from forebay.schemas.settings import Settings
from forebay.streams.log.topics import Topics


async def test_a_later_release_migrates_and_the_running_worker_stops(
    installation, dataset, tmp_path, monkeypatch
):
    server = installation.start()
    server.load(dataset, "a\n1\n")
    known = database._known_migrations()
    (script := tmp_path / "next.sql").write_text(
        "CREATE TABLE counted AS SELECT count(*) FROM ledger_executions"
    )
    monkeypatch.setattr(database, "_known_migrations", lambda: {**known, max(known) + 1: script})
    settings = Settings.from_environment(installation.environment)

    async with database.Database(settings, 1) as later:
        for _ in range(2):
            await later.prepare(await Topics(settings).prepare())

    assert server.sql(f"TABLE {installation.name}.counted") == [(1,)]
    assert installation.worker.wait(60) == 1
    assert "A newer Forebay" in installation.log()


def test_indexed_text_has_one_collation_so_that_any_join_can_use_the_index(server):
    collations = server.sql(
        "SELECT DISTINCT collname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid "
        "JOIN pg_collation ON pg_collation.oid = attcollation "
        "WHERE relkind = 'i' AND relnamespace = 'forebay'::regnamespace "
        "AND atttypid = 'text'::regtype"
    )

    assert collations == [("C",)]
