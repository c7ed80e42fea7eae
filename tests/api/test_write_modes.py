"""Write modes, keys, and the rows that PostgreSQL itself refuses."""

import threading
from datetime import timedelta

import psycopg
import pytest

from tests.support.server import numbered

FIELDS = {"id": "integer", "a": "string", "n": "number"}
KEYED = {"primaryKey": ["id"]}
ANY = {"warn_percent": 100}


def written(execution):
    kinds = ("inserted", "updated", "unchanged", "superseded", "deleted")
    return {kind: execution["rows"][kind] for kind in kinds if execution["rows"][kind]}


def faults(server, execution):
    return [
        (r["line"], e["field"], e["code"]) for r in server.rejects(execution) for e in r["errors"]
    ]


def test_create_needs_an_empty_dataset(server, dataset):
    server.load(dataset, "a\n1\n", mode="create")

    response = server.post(dataset, "a\n2\n", mode="create")

    assert (response.status_code, response.json()["code"]) == (422, "DestinationExistsError")
    assert server.rows(dataset) == [(1,)]


def test_a_definition_sets_its_modes_and_its_table(server, dataset):
    server.define(
        dataset,
        FIELDS,
        KEYED,
        default_mode="upsert",
        allowed_modes=["upsert"],
        table_schema=f"S {dataset}",
        table_name="T",
    )

    execution = server.load(dataset, "id,a,n\n1,x,1\n")

    assert (execution["mode"], execution["table"]) == ("upsert", f'"S {dataset}"."T"')
    assert (
        server.post(dataset, "id,a,n\n2,x,1\n", mode="append").json()["code"] == "mode_not_allowed"
    )
    assert server.rows(dataset) == [(1, "x", 1)]


def test_overwrite_keeps_what_was_built_on_the_table(server, dataset):
    table = server.load(dataset, "a\n1\n2\n")["table"]
    server.sql(
        f"CREATE VIEW public.{dataset} AS SELECT sum(a) FROM {table}; "
        f"CREATE UNIQUE INDEX {dataset}_a ON {table} (a); GRANT SELECT ON {table} TO PUBLIC"
    )

    assert written(server.load(dataset, "a\n2\n5\n", mode="overwrite")) == {
        "inserted": 2,
        "deleted": 2,
    }

    checks = f"to_regclass('data.{dataset}_a') IS NOT NULL, "
    checks += f"has_table_privilege('public', '{table}', 'SELECT')"
    assert server.sql(f"SELECT sum, {checks} FROM public.{dataset}") == [(7, True, True)]


@pytest.mark.parametrize(
    ("file", "hold"),
    [
        (numbered(0, 799), "overwrite_shrinks"),
        (numbered(0, 1) + b"x,y,1\n" + numbered(1, 1000, header=False), "overwrite_has_rejects"),
    ],
    ids=["shorter", "a reject"],
)
def test_a_doubtful_overwrite_waits(server, dataset, file, hold):
    server.load(dataset, numbered(0, 1000))

    execution = server.post(dataset, file, mode="overwrite").json()["execution"]

    assert ([each["code"] for each in execution["holds"]], len(server.rows(dataset))) == (
        [hold],
        1000,
    )
    assert server.load(dataset, numbered(0, 800), mode="overwrite")["status"] == "loaded"


def test_overwrite_keeps_references_and_never_cascades(server, dataset):
    table = server.define(dataset, FIELDS, KEYED)["table"]
    server.load(dataset, "id,a,n\n1,x,1\n2,y,2\n3,z,3\n")
    child = f"public.{dataset}_child"
    server.sql(
        f"CREATE TABLE {child} (id bigint REFERENCES {table} ON DELETE CASCADE); "
        f"INSERT INTO {child} VALUES (1)"
    )

    execution = server.load(dataset, "id,a,n\n4,w,4\n2,y,2\n1,new,1\n", mode="overwrite")
    refusal = server.post(dataset, "id,a,n\n4,w,4\n2,y,2\n5,v,5\n", mode="overwrite").json()
    repeated = server.post(
        dataset, "id,a,n\n1,a,1\n1,b,1\n2,c,1\n3,d,1\n", mode="overwrite", **ANY
    ).json()

    assert written(execution) == {"inserted": 1, "updated": 1, "unchanged": 1, "deleted": 1}
    assert (refusal["code"], f"{dataset}_child" in refusal["detail"]) == ("rows_referenced", True)
    assert faults(server, repeated["execution"]) == [(3, "id", "repeated_key")]
    assert server.rows(dataset) == [(4, "w", 4), (2, "y", 2), (1, "new", 1)]
    assert server.sql(f"TABLE {child}") == [(1,)]


def test_upsert(server, dataset):
    server.define(dataset, FIELDS, KEYED)
    first = server.load(dataset, "id,a,n\n1,old,1\n1,x,1.5\n2,y,2\n3,z,\n", mode="upsert")
    second = server.load(dataset, "n,id\n1.50,1\n9,2\n2,2\n,3\n4,4\n", mode="upsert")

    assert written(first) == {"inserted": 3, "superseded": 1}
    assert written(second) == {"inserted": 1, "updated": 1, "unchanged": 2, "superseded": 1}
    assert [(id, a, str(n)) for id, a, n in sorted(server.rows(dataset))] == [
        (1, "x", "1.50"),
        (2, "y", "2"),
        (3, "z", "None"),
        (4, None, "4"),
    ]
    assert server.post(dataset, "a\nx\n", mode="upsert").json()["code"] == "columns_differ"


def test_an_upsert_cannot_add_a_row_that_lacks_a_required_column(server, dataset):
    server.define(dataset, FIELDS | {"a": {"constraints": {"required": True}}}, KEYED)
    server.load(dataset, "id,a,n\n1,x,1\n")

    execution = server.load(dataset, "id,n\n1,5\n2,6\n", mode="upsert", **ANY)

    assert (faults(server, execution), server.rows(dataset)) == (
        [(3, "a", "required")],
        [(1, "x", 5)],
    )


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_rows_that_postgresql_refuses_become_rejects(server, dataset, mode):
    server.define(f"{dataset}_names", {"name": "string"}, {"primaryKey": "name"})
    server.load(f"{dataset}_names", "name\nx\n")
    foreign = {"fields": "a", "reference": {"resource": f"{dataset}_names", "fields": "name"}}
    table = server.define(dataset, FIELDS, KEYED | {"foreignKeys": [foreign]})["table"]
    server.sql(
        f"ALTER TABLE {table} ADD CONSTRAINT positive CHECK (n > 0), "
        "ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED"
    )
    server.load(dataset, "id,a,n\n0,x,0.5\n")
    server.sql(f"ANALYZE {server.table(dataset)}")  # the planner now takes it for tiny
    good = "".join(f"{n},x,{n}\n" for n in range(10, 50_000))

    execution = server.load(
        dataset, f"id,a,n\n1,y,1\n2,x,-2\n{good}3,x,0.5\n4,,10\n,x,5\n6,,6\n", mode=mode
    )

    assert faults(server, execution) == [
        (2, "a", "foreign_key"),
        (3, "n", "check"),
        (49_994, "n", "repeated_key"),
        (49_995, "n", "repeated_key"),
        (49_996, "id", "required"),
    ]
    assert server.rejects(execution)[1]["record"] == "2,x,-2"
    assert execution["rows"]["inserted"] == len(server.rows(dataset)) - 1 == 49_991


def test_outside_an_upsert_the_first_row_of_a_key_wins(server, dataset):
    server.define(dataset, FIELDS, KEYED)

    execution = server.load(dataset, "id,a,n\n1,first,1\n1,second,2\n", **ANY)

    assert (faults(server, execution), server.rows(dataset)) == (
        [(3, "id", "repeated_key")],
        [(1, "first", 1)],
    )


def test_a_row_too_wide_to_store_gets_advice(server, dataset):
    header, full = ",".join(f"c{n}" for n in range(1200)), ",".join(["7"] * 1200)

    assert server.post(dataset, f"{header}\n{full}\n").json()["code"] == "row_too_big"


def test_a_table_whose_types_were_changed_is_not_written(server, dataset):
    table = server.load(dataset, "n\n1.5\n")["table"]
    server.sql(f"ALTER TABLE {table} ALTER n TYPE numeric(4, 1)")

    assert server.post(dataset, "n\n1.25\n").json()["code"] == "table_changed"


def test_durations_become_intervals(server, dataset):
    server.define(dataset, {"id": "integer", "d": "duration"})

    server.load(dataset, "id,d\n1,P1DT2H3M4.5S\n2,-P2W\n3,\n4,P1Y2M\n")

    assert [d for _, d in server.rows(dataset)[:3]] == [timedelta(1, 7384.5), timedelta(-14), None]
    assert server.sql(f"SELECT d::text FROM {server.table(dataset)} WHERE id = 4") == [
        ("1 year 2 mons",)
    ]


@pytest.mark.parametrize("mode", ["overwrite", "upsert"])
def test_a_reader_sees_one_whole_table_or_the_other_and_never_waits(server, dataset, mode):
    rows = 100_000
    table = server.define(dataset, FIELDS, KEYED)["table"]
    files = ["id,a,n\n" + "".join(f"{i},x,{n}\n" for i in range(rows)) for n in (1, 2)]
    server.load(dataset, files[0])
    loading = threading.Thread(target=server.load, args=(dataset, files[1]), kwargs={"mode": mode})
    seen = []

    with psycopg.connect(server.dsn, autocommit=True) as reader:
        loading.start()
        finished = False
        while not finished:
            finished = not loading.is_alive()
            with reader.transaction():
                reader.execute(f"LOCK TABLE {table} IN ACCESS SHARE MODE NOWAIT")
                seen.append(reader.execute(f"SELECT count(*), sum(n) FROM {table}").fetchone())

    assert set(seen) == {(rows, rows), (rows, 2 * rows)}


def test_a_filter_on_a_column_that_an_upsert_lacks_drops_nothing(server, dataset):
    server.define(dataset, FIELDS, KEYED, filters=[{"keep": 'a == "ok"'}])
    server.load(dataset, "id,a,n\n1,ok,1\n")

    server.load(dataset, "id,n\n1,2\n", mode="upsert")

    assert server.rows(dataset) == [(1, "ok", 2)]


def test_an_upsert_notices_a_trigger_that_drops_rows(server, dataset):
    server.define(dataset, FIELDS, KEYED)
    table = server.load(dataset, "id,a,n\n1,a,1\n")["table"]
    server.sql(
        f"CREATE FUNCTION {table}() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN IF new.n = 13 THEN RETURN NULL; END IF; RETURN new; END'"
    )
    server.sql(f"CREATE TRIGGER t BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION {table}()")

    dropped = server.post(dataset, "id,a,n\n1,a,1\n2,b,13\n", mode="upsert")
    rows = server.load(dataset, "id,a,n\n1,a,1\n2,b,2\n", mode="upsert")["rows"]

    assert dropped.json()["code"] == "rows_unaccounted"
    assert (rows["inserted"], rows["unchanged"]) == (1, 1)


def test_a_dropped_table_gets_advice(server, dataset):
    table = server.load(dataset, "n\n1\n")["table"]
    server.sql(f"DROP TABLE {table}")

    assert server.post(dataset, "n\n2\n").json()["code"] == "table_missing"
