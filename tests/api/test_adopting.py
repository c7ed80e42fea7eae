"""A table that Forebay did not make."""

import pytest

COLUMNS = r"""(
    id serial PRIMARY KEY, name varchar(5) NOT NULL UNIQUE, price numeric(6, 2) CHECK (price > 0),
    code uuid, ratio real, tags text[], note text DEFAULT 'none',
    made timestamptz DEFAULT clock_timestamp(),
    doubled numeric GENERATED ALWAYS AS (price * 2) STORED
)"""
ROWS = r"""(name, price, ratio, tags, note) VALUES
    ('a', 1.5, 'NaN', '{x,"y z"}', ''), ('b', NULL, 0.1, NULL, E'line\n\\.\n"\x01')"""
HEADER = "name,price,code,ratio,tags\n"


def adopted(server, dataset, schema="public"):
    server.sql(f"CREATE TABLE {schema}.{dataset} {COLUMNS}; INSERT INTO {schema}.{dataset} {ROWS}")
    return server.job(dataset, "adopt", table_schema=schema).raise_for_status().json()


def texts(server, dataset):
    return server.sql(f"SELECT t::text FROM {server.table(dataset)} AS t ORDER BY id")


def test_its_rows_are_the_first_load(server, dataset):
    job = adopted(server, dataset)
    before = texts(server, dataset)

    assert (job["kind"], job["status"], job["load_number"], job["rows"]["good"]) == (
        "adopt",
        "loaded",
        1,
        2,
    )
    assert server.types(dataset)["price"] == "number"
    assert server.job(dataset, "verify").is_success
    overwrite = server.load(dataset, f"{HEADER}x,1,,,\ny,1,,,\n", mode="overwrite")
    server.do(overwrite, "rollback")
    assert texts(server, dataset) == before
    assert server.act(job, "rerun").json()["code"] == "cannot_rerun"
    server.do(job, "rollback")
    assert texts(server, dataset) == []
    server.do(job, "rerun")
    assert texts(server, dataset) == before
    for path in ("rows", "analysis", "export", "export?spreadsheet=true", "export?format=parquet"):
        assert server.http.get(f"/v1/datasets/{dataset}/{path}").is_success
    server.sql(f"INSERT INTO public.{dataset} (name) VALUES ('other')")
    assert "1 added" in server.job(dataset, "verify").json()["detail"]


def test_its_types_defaults_and_constraints_hold(server, dataset):
    adopted(server, dataset)
    rows = [
        "ok,2.5,A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11,0.25,{q}",
        "toolong,1,,,", "c,1.005,,,", "d,-1,,,", "e,1,nonsense,,", "f,1,,0.123456789012,",
        "a,1,,,", "g,99999,,,", ",1,,,",
    ]  # fmt: skip

    execution = server.load(dataset, HEADER + "\n".join(rows), warn_percent=100)

    assert [each["errors"][0]["code"] for each in server.rejects(execution)] == [
        *("does_not_fit", "does_not_fit", "check", "refused", "does_not_fit"),
        *("repeated_key", "refused", "required"),
    ]
    values = "price::text, note, doubled::text, id > 2, made IS NULL"
    query = f"SELECT {values} FROM public.{dataset} WHERE _load = 2"
    assert server.sql(query) == [("2.50", "none", "5.00", True, False)]
    assert server.job(dataset, "verify").is_success
    server.load(dataset, "id,price\n1,7\n", mode="upsert")
    assert server.sql(f"SELECT name, price FROM public.{dataset} WHERE id = 1") == [("a", 7)]


def test_a_replay_makes_it_again_with_what_its_defaults_gave(installation, dataset):
    server = installation.start()
    adopted(server, dataset, schema := f"{installation.name}_data")
    server.load(dataset, f"{HEADER}x,1,,,\n")
    before = texts(server, dataset)
    installation.kill(installation.worker)
    installation.erase_database()

    assert installation.replay()["warnings"] == []

    assert texts(server, dataset) == before
    assert server.sql(f"INSERT INTO {schema}.{dataset} (name) VALUES ('new') RETURNING id") == [
        (4,)
    ]
    with pytest.raises(Exception, match="price_check"):
        server.sql(f"UPDATE {schema}.{dataset} SET price = -1")


def test_what_cannot_be_adopted_or_changed(server, dataset):
    def code(name, **table):
        return server.job(name, "adopt", **table).json()["code"]

    assert code(dataset) == "no_table"
    assert code(dataset, table_schema="forebay", table_name="outbox") == "cannot_adopt"
    adopted(server, dataset)
    assert code(dataset) == "dataset_exists"
    assert code(f"{dataset}_2", table_name=dataset) == "cannot_adopt"
    definition = server.get(f"datasets/{dataset}")
    definition["schema"]["fields"].append({"name": "more", "type": "date"})
    assert server.put(dataset, definition).is_success
    definition["schema"]["fields"][2]["type"] = "string"
    assert server.put(dataset, definition).json()["code"] == "definition_locked"


def test_another_programs_row_is_never_deleted_unasked(server, dataset):
    table = f"public.{dataset}"
    server.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, v text)")
    server.job(dataset, "adopt")
    server.sql(f"INSERT INTO {table} VALUES (2, 'theirs')")
    server.do(server.load(dataset, "id,v\n2,ours\n", mode="upsert"), "rollback")
    assert server.rows(dataset) == [(2, "theirs")]

    taking_over = server.load(dataset, "id,v\n2,ours\n", mode="upsert")
    server.load(dataset, "id,v\n1,later\n", mode="upsert")

    assert server.act(taking_over, "rollback").json()["code"] == "outside_changes"
    server.do(taking_over, "rollback", force="true")
    assert server.rows(dataset) == [(1, "later")]


def test_a_table_that_is_made_again_has_its_sequences_types_and_row_security(server, dataset):
    table = f"public.{dataset}"
    server.sql(
        f"CREATE SEQUENCE {table}_n START 100; CREATE TYPE {table}_mood AS ENUM ('up', 'down');"
        f"CREATE TABLE {table} (id int GENERATED ALWAYS AS IDENTITY (START -10 INCREMENT -10), "
        f"n int DEFAULT nextval('{table}_n'), mood {table}_mood);"
        f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; INSERT INTO {table} (mood) VALUES ('up')"
    )
    server.job(dataset, "adopt")
    server.sql(f"DROP TABLE {table}; DROP SEQUENCE {table}_n; DROP TYPE {table}_mood")

    rebuilt = server.job(dataset, "rebuild")
    assert rebuilt.is_success, rebuilt.text

    server.load(dataset, "mood\ndown\n")
    assert server.rows(dataset) == [(-10, 100, "up"), (-20, 101, "down")]
    assert server.sql("SELECT relrowsecurity FROM pg_class WHERE oid = %s::regclass", table) == [
        (True,)
    ]
