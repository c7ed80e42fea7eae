"""JSON, fixed width, workbooks and Parquet."""

import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime, time
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forebay.schemas.errors import FileError
from forebay.schemas.settings import Settings
from tests.support.reading import declared, read

NAMES = ["id", "full_name", "price", "day"]
ROWS = [
    (1, "Ann Ash", Decimal("2.5"), date(2024, 1, 31)),
    (20, "Bo", None, date(2024, 2, 1)),
    (300, "Zoë de Wit", Decimal("-14.25"), date(2024, 2, 2)),
]
OBJECTS = [dict(zip(NAMES, (a, b, c and float(c), str(d)), strict=True)) for a, b, c, d in ROWS]
FIXED = """\
id   full name    price  day
  1  Ann Ash       2.5   2024-01-31
 20  Bo                  2024-02-01
300  Zoë de Wit  -14.25  2024-02-02
"""


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(table, **options):
    pyarrow.parquet.write_table(table, saved := io.BytesIO(), **options)
    return saved.getvalue()


def zipped(**members):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return saved.getvalue()


SAME_TABLE = {
    "json": json.dumps(OBJECTS),
    "pretty json": json.dumps(OBJECTS, indent=2, ensure_ascii=False).replace("\n", "\r\n"),
    "json in an envelope": json.dumps({"count": 3, "data": OBJECTS, "next": None}, indent=1),
    "json objects in a row": "\n".join(json.dumps(each, indent=2) for each in OBJECTS),
    "json in utf-16": json.dumps(OBJECTS, ensure_ascii=False).encode("utf-16"),
    "json under a comment": "// exported today\n" + json.dumps(OBJECTS),
    "json lines": "".join(json.dumps(each) + "\n\n" for each in OBJECTS),
    "fixed": FIXED,
    "fixed report": "Stock on hand\n\n"
    + FIXED.replace("\n", "\n---  ----------  ------  ---\n", 1)
    + "(3 rows)\n",
    "fixed with decimal commas": FIXED.replace(".", ","),
    "xlsx": workbook(data=[NAMES, *ROWS]),
    "xlsx report": workbook(
        blank=[],
        cover=[["Made by the shop"]],
        data=[["Stock"], [], *([None, *r] for r in [NAMES, *ROWS]), [None, "Total", None, 1]],
    ),
    "parquet": parquet(pa.table(dict(zip(NAMES, zip(*ROWS, strict=True), strict=True)))),
}


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, lambda data: zipped(file_bin=data)], ids=["plain", "gzip", "zip"]
)
@pytest.mark.parametrize("form", SAME_TABLE)
def test_the_same_data_gives_the_same_table(form, pack):
    content = SAME_TABLE[form]

    result = read(pack(content.encode() if isinstance(content, str) else content), chunk=50)

    assert (result.names, result.types) == (NAMES, ["integer", "string", "number", "date"])
    assert (result.rows, result.rejects) == (ROWS, [])


def test_json_numbers_keep_every_digit():
    result = read('{"n":0.10}\n{"n":123456789012345678901234567890.123456789}\n{"n":1.234}\n')

    assert list(map(str, result.column)) == [
        "0.10",
        "123456789012345678901234567890.123456789",
        "1.234",
    ]


def test_nested_json_stays_json():
    result = read('{"a":{"x": [1, "]"]},"b":[1],"c":{},"d":[]}\n{"a":null,"b":[],"c":[2],"d":"x"}')

    assert result.types == ["object", "array", "json", "string"]
    assert result.rows == [('{"x": [1, "]"]}', "[1]", "{}", "[]"), (None, "[]", "[2]", "x")]


def test_a_late_json_key_becomes_a_column():
    result = read('{"a":1}\n' * 100_000 + '{"b\\"":"x","a":2}\n', chunk=100_000)

    assert (result.names, result.rows[0], result.rows[-1]) == (["a", "b"], (1, None), (2, "x"))


def test_json_rejects():
    lines = [
        '{"a":1}',
        '{"a":1,',
        "[1]",
        '{"j":{"a":"\\u0000"}, "a": "x"}',
        '{"a":"\\ud800"}',
        '{"a":2}',
    ]

    result = read("\n".join(lines), declared({"a": "integer", "j": "object"}), format="jsonl")

    assert result.rows == [(1, None), (2, None)]
    assert result.faults == [
        (2, "invalid_json"),
        (3, "not_an_object"),
        (4, "not_storable"),
        (4, "not_an_integer"),
        (5, "invalid_json"),
    ]
    assert [error.offset - result.rejects[2].offset for error in result.rejects[2].errors] == [
        5,
        26,
    ]


@pytest.mark.parametrize(
    ("content", "code", "said"),
    [
        ('[{"a":1},\n{"a":2},\n{"a":', "invalid_json", "cut off"),
        ('[{"a":1},\n7,\n{"a":2}]', "invalid_json", "line 2"),
        ('[{"a":1}]\n[{"a":2}]', "invalid_json", "does not end there"),
        ('{"a":' + "[" * 64 + "]" * 64 + "}", "json_too_deep", "64"),
        ('{"a":' + "[" * 50_000 + "]" * 50_000 + "}", "json_too_deep", "64"),
        ("[]", "empty_file", "empty"),
        (b"PAR1\x15\x04 and then it stops", "invalid_parquet", "Parquet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "invalid_workbook", "workbook"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_refusals(content, code, said):
    with pytest.raises(FileError, match=said) as refusal:
        read(content)
    assert refusal.value.code == code


texts = st.text('ab{}[]":,\\\n é東', min_size=1, max_size=6).map("w{}".format)


@given(
    rows=st.lists(
        st.tuples(st.integers(-9, 9), st.none() | texts, st.lists(texts, max_size=2)),
        min_size=1,
        max_size=9,
    ),
    style=st.sampled_from(["lines", "array", "pretty"]),
    ascii_only=st.booleans(),
    copies=st.sampled_from([1, 1500]),
    chunk=st.integers(100, 9000),
)
def test_random_json_comes_back_exactly(rows, style, ascii_only, copies, chunk):
    objects = [{"n": n, "t": text, "l": items} for n, text, items in rows] * copies
    if style == "lines":
        file = "\n".join(json.dumps(each, ensure_ascii=ascii_only) for each in objects)
    else:
        file = json.dumps(objects, ensure_ascii=ascii_only, indent=1 if style == "pretty" else None)

    result = read(file, chunk=chunk)

    assert [(n, text, json.loads(items)) for n, text, items in result.rows] == rows * copies


def test_declared_spans_may_touch():
    result = read("0012AB 3.5\n0345CDE4.0\n", spans="1-4,5-7,8-10")

    assert result.rows == [("0012", "AB", Decimal("3.5")), ("0345", "CDE", 4)]
    assert result.lines == [1, 2]


def test_columns_that_no_break_spaces_align_are_told_of():
    [warning] = read("id   name\n1    one\n22   two\n".replace(" ", "\xa0")).warnings

    assert "no-break spaces" in warning


def test_a_fixed_width_row_out_of_line_is_bad():
    lines = [f"{n:>6}  {'name':<10}{n % 7:>3}" for n in range(60_000)]
    lines[10] = lines[-10] = "this-line-runs-across-everything"

    result = read("\n".join(["    id  name        n", *lines]))

    assert result.names == ["id", "name", "n"]
    assert result.faults == [(12, "misaligned"), (59_992, "misaligned")]


def test_cells_of_every_kind():
    cells = ["007", 31001.0, 0.1, True, datetime(2024, 1, 2, 3, 4, 5), time(9, 30), "#DIV/0!"]

    result = read(workbook(s=[list("abcdefg"), cells]))

    assert result.rows == [("007", 31001, Decimal("0.1"), *cells[3:])]


def test_sheets_are_chosen_and_reported():
    book = workbook(first=[["a"], [1]], Second=[["b"], ["x"], [2]])

    assert read(book).warnings == ['Read the sheet "first", and not "Second".']
    [reject] = read(book, declared({"b": "integer"}), sheet="second").rejects
    assert (reject.line, reject.offset, reject.record) == (2, 2, "x")
    with pytest.raises(FileError, match='only "first", "Second"'):
        read(book, sheet="third")
    with pytest.raises(FileError, match="FOREBAY_MAX_WORKBOOK_BYTES"):
        read(book, settings=Settings(max_workbook_bytes=6000))


def test_parquet_values_are_exact():
    instant = datetime(2024, 6, 1, 12, 0, 0, 1, UTC)
    columns = {
        "big": pa.array([2**64 - 1, None], pa.uint64()),
        "float": [0.1, 1e-7],
        "decimal": pa.array([Decimal("1.230"), Decimal("0.000")], pa.decimal128(38, 3)),
        "zoned": pa.array([instant, None], pa.timestamp("ns", "Asia/Tokyo")),
        "nested": [{"a": [1]}, None],
        "category": pa.array(["x", ""]).dictionary_encode(),
        "bytes": [b"\0\xff", None],
    }

    result = read(parquet(pa.table(columns), row_group_size=1))

    assert result.fields[3].zoned
    assert result.rows == [
        (
            2**64 - 1,
            Decimal("0.1"),
            Decimal("1.23"),
            instant.replace(tzinfo=None),
            '{"a":[1]}',
            "x",
            "\\x00ff",
        ),
        (None, Decimal("1e-7"), 0, *[None] * 4),
    ]


def test_an_archive_is_one_file_whose_lines_run_on():
    archive = zipped(
        a_csv="n,m\n1,2\n", b_csv="m;n\n4;3\nx;5\n", c_png=b"\x89PNG" + bytes(range(256))
    )

    result = read(archive, declared({"n": "integer", "m": "integer"}))

    assert (result.rows, result.lines) == ([(1, 2), (3, 4)], [2, 4])
    assert [(r.member, r.line, r.offset) for r in result.rejects] == [("b.csv", 5, 16)]
    assert "c.png" in " ".join(result.warnings)


@given(
    st.lists(
        st.text('01-.e",:\\ntul{}[] \t', max_size=5)
        | st.sampled_from(['"\\ud800"', '"\\ud83d\\ude00"', "null", '"a\\"b"']),
        min_size=2,
        max_size=2,
    )
)
@settings(max_examples=400)
def test_the_fast_way_through_json_agrees_with_the_general_one(values):
    file = '{"a":1,"b":"x"}\n' * 3 + '{{"a":{},"b":{}}}\n'.format(*values)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("forebay.streams.reading.json_text.uniform_columns", lambda *_: None)
        general = read(file, infer=False)

    assert read(file, infer=False) == general


def test_json_records_on_one_line_keep_their_order():
    assert read('[{"a":1},{"a":2},\n\n\n{"a":3}]').lines == [1, 2, 4]
    assert read(zipped(a_json='[{"a":1},{"a":2}]', b_json='[{"a":3}]')).lines == [1, 2, 3]


@pytest.mark.parametrize(
    "file",
    ['[{"v":1.234}]', parquet(pa.table({"v": [1.234]})), workbook(s=[["v"], [1.234]])],
    ids=["json", "parquet", "xlsx"],
)
def test_a_typed_number_is_never_read_by_a_decimal_mark(file):
    assert read(file, declared({"v": "number"}), decimal=",").column == [Decimal("1.234")]


def test_text_in_typed_formats_still_has_its_decimal_mark():
    dataset = declared({"v": "number"})

    assert read('[{"v":"1.234"}]', dataset, decimal=",").column == [1234]
    mixed = read(workbook(s=[["v"], [1.234], ["2,5"], ["3,75"], ["4,1"]]), dataset)
    assert (mixed.column[0], mixed.faults) == (Decimal("2.5"), [(2, "not_a_number")])


def test_each_member_settles_its_own_spellings():
    archive = zipped(
        a_csv="n,d,e\n1.234,31/01/2024,\n",
        b_csv="n;d;e\n1,5;01/31/2024 10:00;1\n2.000;02/01/2024;2,5\n",
    )

    result = read(archive)

    assert result.types == ["number", "datetime", "number"]
    assert [row[:2] for row in result.rows] == [
        (Decimal("1.234"), datetime(2024, 1, 31)),
        (Decimal("1.5"), datetime(2024, 1, 31, 10)),
        (2000, datetime(2024, 2, 1)),
    ]
    assert read(zipped(a_csv="n\n$1\n", b_csv="n\n€2\n")).column == ["$1", "€2"]


def test_a_rule_of_dashes_gives_the_columns():
    report = (
        "id          name      \n----------- ----------\n          1 Ann Lee   \n          2 Bob\n"
    )

    assert read(report).rows == [(1, "Ann Lee"), (2, "Bob")]


def test_text_outside_declared_spans_is_reported():
    assert "after position 10" in read("12345ABCDE99\n", spans="1-5,6-10").warnings[-1]


@pytest.mark.parametrize("sound", [0, 50_000])
def test_a_repeated_json_key_is_a_reject(sound):
    result = read('{"a":1,"b":[{"c":":"}]}\n' * sound + '{"a":1,"a":2}\n{"a":3}\n', chunk=100_000)

    assert result.faults == [(sound + 1, "repeated_json_key")]


def test_a_record_that_holds_a_list_is_no_envelope_if_the_dataset_knows_it():
    dataset = declared({"id": "integer", "items": "array"})

    assert read('{"id":7,"items":[{"sku":"a"}]}\n', dataset).rows == [(7, '[{"sku":"a"}]')]
