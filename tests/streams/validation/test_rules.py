"""Table Schema's spellings and constraints, rules across columns, and filters."""

from datetime import date, datetime, time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forebay.schemas.errors import FileError, RefusedError
from forebay.streams.validation.row_checks import check_definition
from tests.support.reading import column_of, declared, read


@pytest.mark.parametrize(
    ("field", "values", "expected"),
    [
        (
            {"type": "number", "decimalChar": ",", "groupChar": "."},
            ["1.234", "1,5"],
            [1234, Decimal("1.5")],
        ),
        ({"type": "integer", "groupChar": ","}, ["1,234"], [1234]),
        ({"type": "number", "decimalChar": "·", "groupChar": "_"}, ["1_0·5"], [Decimal("10.5")]),
        (
            {"type": "number", "bareNumber": False},
            ["95%", "7 kg", "x-1.5y"],
            [95, 7, Decimal("-1.5")],
        ),
        ({"type": "boolean", "trueValues": ["J"], "falseValues": ["N"]}, ["J", "N"], [True, False]),
        (
            {"type": "date", "format": "%d%m%y"},
            ["010270", "311268"],
            [date(1970, 2, 1), date(2068, 12, 31)],
        ),
        ({"type": "date", "format": "fmt:%B %Y"}, ["March 2024"], [date(2024, 3, 1)]),
        (
            {"type": "datetime", "format": "%Y.%m.%d %Hh%M%z"},
            ["2024.01.02 03h04+0100"],
            [datetime(2024, 1, 2, 2, 4)],
        ),
        ({"type": "time", "format": "%I%p"}, ["3PM"], [time(15)]),
        ({"type": "integer", "missingValues": ["", "-999"]}, ["-999", "1"], [None, 1]),
        ({"type": "string", "missingValues": [{"value": "-"}]}, ["-", "", "NA"], [None, "", "NA"]),
        ({"type": "year"}, ["0800", "2024"], [800, 2024]),
    ],
)
def test_declared_spellings(field, values, expected):
    result = column_of(values, field)

    assert (result.column, result.rejects) == (expected, [])


def test_declared_missing_values_replace_the_usual_ones():
    dataset = declared({"id": "integer", "n": "integer"}, {"missingValues": ["?"]})

    result = read("id,n\n1,?\n2,NA\n3,\n", dataset)

    assert (result.rows, result.faults) == ([(1, None)], [(3, "not_a_value"), (4, "not_a_value")])


def test_bounds_are_exact():
    field = {"type": "number", "constraints": {"maximum": 0.3, "exclusiveMinimum": "-1e-30"}}
    values = ["0.3", "0.30000000000000000000001", "-1e-30", "-0.9e-30", "3e-1"]

    assert column_of(values, field).faults == [(3, "maximum"), (4, "exclusive_minimum")]


def test_an_ugly_row_lists_every_fault_with_its_offset():
    fields = {
        "code": {"type": "string", "constraints": {"pattern": "[A-Z]+", "minLength": 3}},
        "n": {"type": "integer", "constraints": {"enum": [1, 2]}},
        "note": "string",
    }

    [reject] = read(
        'code,n,note\nab,3,"x\ty"\n', declared(fields, forbid_tabs_and_line_breaks=True)
    ).rejects

    assert [(e.field, e.code, e.offset) for e in reject.errors] == [
        ("code", "min_length", 12),
        ("code", "pattern", 12),
        ("n", "enum", 15),
        ("note", "control_character", 17),
    ]
    assert reject.values == {"code": "ab", "n": "3", "note": "x\ty"}


FIELDS = {
    "ordered": "date",
    "shipped": "date",
    "qty": "integer",
    "price": "number",
    "total": "number",
    "the status": "string",
    "paid": "boolean",
}
FILE = """ordered,shipped,qty,price,total,the status,paid
2024-01-10,2024-01-09,3,0.1,0.3,Open,true
2024-01-10,2024-02-20,2,-1.25,2.5,test,false
2024-01-10,,1,5,,,
"""


@pytest.mark.parametrize(
    ("rule", "broken"),
    [
        ("shipped >= ordered", [2]),
        ("shipped - ordered <= 30", [3]),
        ("shipped < ordered + 30", [3]),
        ("ordered < '2024-01-10'", [2, 3, 4]),
        ("total == qty * price", [3]),
        ("total == abs(-qty * price)", []),
        ("0 < price <= 1", [3, 4]),
        ("shipped is not null", [4]),
        ("paid or qty > 5", [3]),
        ("not paid and qty > 1", [2, 4]),
        ("lower(field('the status')) in ('open', 'shut')", [3]),
        ("qty not in [1, 2] or paid == true", [3]),
        ("len(field('the status')) == 4 and matches(field('the status'), '[a-z]+')", [2]),
    ],
)
def test_rules(rule, broken):
    result = read(FILE, declared(FIELDS, rules=[rule]))

    assert result.faults == [(line, "rule") for line in broken]


def test_a_rule_can_have_its_own_message():
    rules = [{"check": "shipped >= ordered", "message": "it left before it was ordered"}]

    [error] = read(FILE, declared(FIELDS, rules=rules)).rejects[0].errors

    assert (error.field, error.message) == (
        "shipped",
        '"2024-01-09" breaks a rule: it left before it was ordered',
    )


@pytest.mark.parametrize(
    ("row_filter", "kept", "ugly"),
    [
        ({"exclude": "n > 1"}, [1, 4], [3]),
        ({"keep": "n > 1"}, [2], [3]),
        ({"keep": "id != 3"}, [1, 2, 4], []),
    ],
)
def test_filters(row_filter, kept, ugly):
    dataset = declared({"id": "integer", "n": "integer"}, filters=[row_filter])

    result = read("id,n\n1,1\n2,2\n3,x\n4,\n", dataset)

    assert ([row[0] for row in result.rows], [r.line - 1 for r in result.rejects]) == (kept, ugly)
    assert result.counts.filtered == 4 - len(kept) - len(ugly)


amounts = st.decimals(-(10**12), 10**12, places=3) | st.integers(-(2**63), 2**63).map(Decimal)


@given(st.lists(st.tuples(amounts, amounts, st.booleans()), min_size=1, max_size=6))
def test_arithmetic_is_exact(rows):
    def exact(a, b):
        (x, m), (y, n) = a.as_integer_ratio(), b.as_integer_ratio()
        return (x * y - x * n) * 10**6 // (m * n)

    file = "a,b,c\n" + "".join(f"{a},{b},{exact(a, b) + off}e-6\n" for a, b, off in rows)

    result = read(file, declared(dict.fromkeys("abc", "number"), rules=["a * b - a == c"]))

    assert [reject.line for reject in result.rejects] == [
        n + 2 for n, row in enumerate(rows) if row[2]
    ]


@pytest.mark.parametrize(
    ("fields", "rest", "named"),
    [
        ({}, {"rules": ["__import__('os').getpid() > 0"]}, "is not supported"),
        ({}, {"rules": ["qty / 2 > 1"]}, "qty / 2 is not supported"),
        ({}, {"rules": ["qty = 1"]}, "cannot be parsed"),
        ({}, {"rules": ["nothing > 1"]}, "no field 'nothing'"),
        ({}, {"rules": ["qty > ordered"]}, "cannot be compared"),
        ({}, {"rules": ["qty + 1"]}, "not a condition"),
        ({}, {"filters": [{"keep": "ordered > 'May'"}]}, "'May' is not a date"),
        ({}, {"trailer": "END"}, "one group"),
        ({"x": {"type": "string", "constraints": {"pattern": "(?=a)"}}}, {}, "pattern"),
        ({"x": {"type": "date", "constraints": {"minimum": 5}}}, {}, "'5' is not a date"),
        ({"x": {"type": "date", "format": "%Y-%j"}}, {}, "%j"),
    ],
)
def test_what_could_not_be_checked_is_refused_by_name(fields, rest, named):
    with pytest.raises(RefusedError, match=named):
        check_definition(declared(FIELDS | fields, **rest).definition)


def test_a_trailer_is_counted_and_not_loaded():
    dataset = declared({"kind": "string", "n": "integer"}, trailer=r"T,(\d+)")

    result = read("kind,n\nD,1\nD,2\nT,0002\n", dataset)

    assert (len(result.rows), result.reading.trailer_rows, result.warnings) == (2, 2, [])
    with pytest.raises(FileError, match="no trailer"):
        read("kind,n\nD,1\nD,2\n", dataset)


def test_column_policies():
    fields, file = {"a": "integer", "b": "integer"}, "c,a\nx,1\n"

    with pytest.raises(FileError, match='it has "c", which the dataset lacks, and it lacks "b"'):
        read(file, declared(fields))
    assert read(file, declared(fields, columns={"unknown": "ignore", "missing": "null"})).rows == [
        (1, None)
    ]
    assert read(file, declared(fields, {"fieldsMatch": "partial"})).rows == [(1, None)]
    assert read(file, declared(fields, columns={"unknown": "add", "missing": "null"})).rows == [
        (1, None, "x")
    ]
    with pytest.raises(FileError, match="out of order"):
        read("b,a\n1,2\n", declared(fields, {"fieldsMatch": "exact"}))
