"""What rules, rejects and upserts cost."""

from collections.abc import Iterator
from statistics import median

from tests.benchmarks import inputs
from tests.benchmarks.bench import Bench, in_turns
from tests.benchmarks.report import Line, spread

DAYS = {"minimum": "1990-01-01", "maximum": "2000-01-01"}
# Each of lineitem's columns, with its type and a rule.
COLUMNS = {
    "l_orderkey": ("integer", {"required": True, "minimum": 1}),
    "l_partkey": ("integer", {"minimum": 1}),
    "l_suppkey": ("integer", {"minimum": 1}),
    "l_linenumber": ("integer", {"minimum": 1, "maximum": 7}),
    "l_quantity": ("integer", {"minimum": 1, "maximum": 100}),
    "l_extendedprice": ("number", {"minimum": 0}),
    "l_discount": ("number", {"minimum": 0, "maximum": 1}),
    "l_tax": ("number", {"minimum": 0, "maximum": 1}),
    "l_returnflag": ("string", {"enum": ["A", "N", "R"]}),
    "l_linestatus": ("string", {"enum": ["F", "O"]}),
    "l_shipdate": ("date", DAYS),
    "l_commitdate": ("date", DAYS),
    "l_receiptdate": ("date", DAYS),
    "l_shipinstruct": ("string", {"pattern": "[A-Z ]+"}),
    "l_shipmode": ("string", {"minLength": 3}),
    "l_comment": ("string", {"maxLength": 44}),
}
KEY = ["l_orderkey", "l_linenumber"]
PLAIN = {"schema": {"fields": [{"name": n, "type": kind} for n, (kind, _) in COLUMNS.items()]}}
RULED = {
    "schema": {
        "fields": [{"name": n, "type": k, "constraints": c} for n, (k, c) in COLUMNS.items()]
    },
    "rules": ["l_receiptdate >= l_shipdate"],
}
KEYED = {"schema": PLAIN["schema"] | {"primaryKey": KEY}}


def _spoil(number: int, row: list[str]) -> list[str]:
    """One row in a hundred: bad and ugly by turns."""
    if number % 200 == 50:
        return row[:-3]
    return [*row[:4], "ten", *row[5:]] if number % 200 == 150 else row


def rules_and_rejects(bench: Bench) -> Iterator[Line]:
    clean, dirty = inputs.lineitem(), inputs.lineitem_changed("dirty", _spoil)
    cases = {
        "plain": (PLAIN, clean, 0),
        "rules": (RULED, clean, 0),
        "dirty": (PLAIN, dirty, 12_000),
    }
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for run in range(bench.runs):
        for name, (definition, file, rejects) in in_turns(cases, run):
            taken, execution = bench.curl(file, bench.define(definition), "warn_percent=2")
            assert execution["results"]["failed"] == rejects, execution["results"]
            seconds[name].append(taken)
            bench.drop(execution["table"])
    for name, measure, limit in (
        ("rules", "a rule on every column", 25),
        ("dirty", "1% bad and ugly rows", 30),
    ):
        added = 100 * (median(seconds[name]) / median(seconds["plain"]) - 1)
        result = f"{spread(seconds[name])} against {spread(seconds['plain'])}: {added:+.0f}%"
        yield Line(f"lineitem with {measure}", result, f"+{limit}%", added <= limit)


def upserts(bench: Bench) -> Iterator[Line]:
    """Against `\\copy` into a temporary table, then INSERT ... ON CONFLICT, on equal tables."""
    names = ", ".join(COLUMNS)
    assignments = ", ".join(f"{name} = excluded.{name}" for name in COLUMNS if name not in KEY)
    for label, every, limit in (("half", 2, 1), ("all", 1, 1.4)):
        file = inputs.lineitem_changed(
            label, lambda n, row, every=every: row if n % every else [*row[:-1], "changed"]
        )
        ours, theirs = [], []
        for run in range(bench.runs):
            dataset = bench.define(KEYED)
            table = bench.curl(inputs.lineitem(), dataset)[1]["table"]
            twin = bench.empty_twin(table)
            bench.psql(
                f"INSERT INTO {twin} SELECT {names} FROM {table}",
                f"ALTER TABLE {twin} ADD PRIMARY KEY ({', '.join(KEY)})",
                *(f"ALTER TABLE {each} SET (autovacuum_enabled = off)" for each in (table, twin)),
                f"VACUUM ANALYZE {table}, {twin}",
            )
            ours.append(bench.curl(file, dataset, "mode=upsert")[0])
            theirs.append(
                bench.timed(
                    f"CREATE TEMP TABLE new (LIKE {twin})",
                    rf"\copy new FROM '{file}' (FORMAT csv, HEADER)",
                    f"INSERT INTO {twin} TABLE new ON CONFLICT ({', '.join(KEY)}) "
                    f"DO UPDATE SET {assignments}",
                )
            )
            if not run:
                bench.check_same_values(table, twin)
            bench.drop(table, twin)
        ratio = median(ours) / median(theirs)
        result = f"{spread(ours)} against {spread(theirs)}: {ratio:.2f}× the time"
        yield Line(
            f"Upsert of lineitem, {label} of the rows changed", result, f"{limit}×", ratio <= limit
        )
