"""Values: what is inferred, what is read, and what is refused."""

from datetime import date, datetime, time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from forebay.schemas.errors import FileError
from forebay.schemas.execution import Conventions
from tests.support.reading import column_of, declared, read

D = Decimal
JAN_31, FEB_1 = date(2024, 1, 31), date(2024, 2, 1)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["1", " -2 ", "+3", "NA", "n/a", "NULL", " "], "integer", [1, -2, 3, *[None] * 4]),
        (["9223372036854775808", "1"], "number", [2**63, 1]),
        (["1" * 39, "0." + "0" * 40 + "1"], "number", [int("1" * 39), D("1e-41")]),
        (["-.5", "1e-05", "2.5E3", "7."], "number", [D("-0.5"), D("1e-5"), 2500, 7]),
        (["1,5", "1.234,56", "2.000"], "number", [D("1.5"), D("1234.56"), 2000]),
        (["1,234.5", "2,000"], "number", [D("1234.5"), 2000]),
        (["1,234,567", "12,34,567"], "integer", [1234567, 1234567]),
        (["1\xa0234,5", "1 000", "1'000"], "number", [D("1234.5"), 1000, 1000]),
        (["$1.50", "-$2", "($3.00)", "4"], "number", [D("1.5"), -2, -3, 4]),
        (["1,50 €", "2,00- €", "−3 €"], "number", [D("1.5"), -2, -3]),
        (["0,123", "1,234"], "number", [D("0.123"), D("1.234")]),
        (["TRUE", "false", "NA"], "boolean", [True, False, None]),
        (["Y", "n"], "boolean", [True, False]),
        (["2024-01-31", "2024/2/1"], "date", [JAN_31, FEB_1]),
        (["31.01.2024", "01.02.2024"], "date", [JAN_31, FEB_1]),
        (["1/31/2024", "2/1/2024"], "date", [JAN_31, FEB_1]),
        (["31-Jan-2024", "February 1st, 2024"], "date", [JAN_31, FEB_1]),
        (["2024-01-31-10.30.00.000000"], "datetime", [datetime(2024, 1, 31, 10, 30)]),
        (["05/05/2024"], "date", [date(2024, 5, 5)]),
        (["09:30", "12:05 AM", "1:00:01 pm"], "time", [time(9, 30), time(0, 5), time(13, 0, 1)]),
        (
            ["1/31/2024 11:59 PM", "2/1/2024"],
            "datetime",
            [datetime(2024, 1, 31, 23, 59), datetime(2024, 2, 1)],
        ),
        (
            ["2024-01-31T01:00:00.5-0530", "2024-01-31 01:00:00.123456000 UTC"],
            "datetime",
            [datetime(2024, 1, 31, 6, 30, 0, 500_000), datetime(2024, 1, 31, 1, 0, 0, 123_456)],
        ),
    ],
)
def test_spellings_are_read_whether_inferred_or_declared(values, kind, expected):
    for field in (None, kind):
        result = column_of(values, field)
        assert (result.types[1], result.column, result.rejects) == (kind, expected, [])


@pytest.mark.parametrize(
    "values",
    [
        ["007", "12"],
        ["+4915112345678"],
        ["12E3", "5"],
        ["0x10"],
        ["555 123 456", "612 045 678"],
        ["192.168.100.200"],
        ["1.5", "2,5"],
        ["$1", "€2"],
        ["NA", "NULL"],
        ["F", "F"],
        ["NO"],
        ["3:10", "1:20"],
        ["inf", "1"],
        ["2024-02-30", "2024-01-01"],
        ["0000-01-01"],
        ["13/01/2024", "01/13/2024"],
        ["2024-01-31", "31/01/2024"],
        ["2024-01-31T00:00:00Z", "2024-01-31T00:00:00"],
        ["2024-01-31T00:00:00.0000001"],
        [" padded ", "a\tb"],
    ],
)
def test_inference_keeps_as_text_what_a_type_would_change(values):
    result = column_of(values)

    assert (result.types[1], result.column) == ("string", values)


@pytest.mark.parametrize(
    ("field", "good", "bad", "code"),
    [
        ("integer", "1.0", "1.5", "not_an_integer"),
        ("integer", "1", "0x10", "not_an_integer"),
        ("integer", "1", "1.23E+15", "not_an_integer"),
        ("integer", "-9223372036854775808", "9223372036854775808", "out_of_range"),
        ("number", "1.5", "2,5", "not_a_number"),
        ("number", "1.5", "1.2.3", "not_a_number"),
        ("number", "1", "--1", "not_a_number"),
        ("number", "1", "-", "not_a_number"),
        ("number", "1", "9" * 1001, "not_a_number"),
        ("number", "$1", "€2", "other_currency"),
        ("boolean", "1", "2", "not_a_boolean"),
        ("date", "20240229", "20230229", "not_a_date"),
        ("date", "2024-01-31", "01/02/2024", "not_a_date"),
        ("date", "2024-01-31 00:00:00", "2024-01-31 00:00:01", "has_time"),
        ("time", "23:59", "24:00", "not_a_time"),
        ("datetime", "2024-01-31T00:00Z", "2024-01-31T00:00", "no_zone"),
        ("datetime", "2024-01-31T00:00", "2024-01-31T00:00Z", "has_zone"),
        ("datetime", "2024-01-31T00:00", "2024-01-31T00:00:00.1234567", "too_precise"),
        (
            {"type": "datetime", "timezone": "Europe/Berlin"},
            "2024-10-27 03:30",
            "2024-10-27 02:30",
            "ambiguous_time",
        ),
        ("string", "a\r\nb", "a\x07b", "control_character"),
        ("object", "{}", "[]", "not_json"),
        ({"type": "integer", "constraints": {"required": True}}, "1", "NA", "required"),
    ],
)
def test_a_wrong_value_costs_its_own_row(field, good, bad, code):
    result = column_of([good, bad, good, good], field)

    assert [error.code for reject in result.rejects for error in reject.errors] == [code]
    assert [row[0] for row in result.rows] == [0, 2, 3]


def test_a_local_time_gets_its_zone_from_the_definition():
    field = {"type": "datetime", "timezone": "Europe/Berlin"}

    result = column_of(["2024-07-01 12:00", "2024-07-01 12:00Z"], field)

    assert result.column == [datetime(2024, 7, 1, 10), datetime(2024, 7, 1, 12)]


AMBIGUOUS = [
    ("date", "01/02/2024", {"date_order": "dmy"}, FEB_1),
    ("number", "1,234", {"decimal": ","}, D("1.234")),
    ("number", "1.234", {"decimal": ","}, 1234),
    ("date", "31/01/24", {"first_year": 1950}, JAN_31),
    ("date", "24/01/31", {"first_year": 1950, "date_order": "ymd"}, JAN_31),
]


@pytest.mark.parametrize(("kind", "value", "options", "meant"), AMBIGUOUS)
def test_an_ambiguous_column_names_the_option_that_settles_it(kind, value, options, meant):
    option = next(iter(options))

    first = column_of([value])
    assert (first.column, option in first.warnings[0]) == ([value], True)
    with pytest.raises(FileError, match=option):
        column_of([value], kind)
    assert column_of([value], kind, **options).column == [meant]


def test_the_rest_of_the_file_settles_a_column():
    assert read("a;b\n31/01/2024;01/02/2024\n").rows == [(JAN_31, FEB_1)]
    assert read("a;b\n0,5;1.234\n").rows == [(D("0.5"), 1234)]
    assert read("a,b\nx,1.234\n").column == [D("1.234")]
    late = read("n;d\n" + "1;01/02/2024\n" * 60_000 + "2;01/31/2024\n", chunk=100_000)
    assert (late.column[0], late.column[-1]) == (date(2024, 1, 2), JAN_31)


def test_only_the_same_senders_unanimous_files_settle_a_column():
    def after(**conventions):
        counted = {name: [(each, 1) for each in shown] for name, shown in conventions.items()}
        return replace(declared({"n": "integer", "d": "date"}), conventions=counted)

    file, dmy, mdy = (
        "n,d\n1,01/02/2024\n",
        Conventions(date_order="dmy"),
        Conventions(date_order="mdy"),
    )

    assert read(file, after(me=(dmy,))).column == [FEB_1]
    assert read(file + "2,01/31/2024\n", after(me=(dmy,))).column[0] == date(2024, 1, 2)
    for dataset in (after(other=(dmy,)), after(me=(dmy, mdy))):
        with pytest.raises(FileError, match="date_order"):
            read(file, dataset)


def test_an_inferred_number_column_does_not_swallow_leading_zeros():
    dataset = declared({"a": "integer", "b": "integer"})

    assert read("a,b\n1,007\n", dataset).column == [7]
    assert read("a,b\n1,007\n", replace(dataset, inferred=True, has_rows=True)).faults == [
        (2, "leading_zero")
    ]


def test_trim_and_no_inference():
    assert column_of([" a ", "  "], trim=True).column == ["a", None]
    assert column_of(["1", "NA"], infer=False).column == ["1", "NA"]


@given(
    st.lists(st.decimals(-(10**25), 10**25, places=2), min_size=1, max_size=9),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_random_amounts(amounts, marks):
    written = [f"{amount:,f}".translate(str.maketrans(",.", marks)) for amount in amounts]

    assert column_of(written, "number").column == amounts


@given(
    st.lists(st.datetimes(datetime(1000, 1, 1)), max_size=9),
    st.sampled_from(
        [
            "%Y-%m-%dT%H:%M:%S.%f",
            "%d/%m/%Y %H:%M:%S.%f",
            "%m/%d/%Y %I:%M:%S.%f %p",
            "%a, %d %b %Y %H:%M:%S.%f",
        ]
    ),
)
def test_random_datetimes(moments, pattern):
    moments = [*moments, datetime(2024, 1, 31)]

    assert column_of([moment.strftime(pattern) for moment in moments]).column == moments


def test_the_value_that_keeps_a_column_as_text_is_named():
    [warning] = column_of(["1.5"] * 30 + ["***"] + ["2"] * 9).warnings

    assert warning == 'The column v is kept as text: "***" is unlike most of its values.'
