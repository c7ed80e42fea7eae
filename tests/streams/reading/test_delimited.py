"""Delimited text as people save it."""

import csv
import io
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forebay.schemas.errors import FileError
from forebay.schemas.settings import Settings
from tests.support.reading import declared, read

CLEAN = 'id,name,price\n1,"Ash, A.",2.5\n2,Bo,3\n3,"Cy ""C"" Lee",4.25\n'
ROWS = [(1, "Ash, A.", Decimal("2.5")), (2, "Bo", 3), (3, 'Cy "C" Lee', Decimal("4.25"))]
BODY = CLEAN.partition("\n")[2]
DATASET = declared({"id": "integer", "name": "string", "price": "number"})

SAME_TABLE = {
    "semicolons": 'id;name;price\n1;Ash, A.;2,5\n2;Bo;3\n3;"Cy ""C"" Lee";4,25\n',
    "tabs": 'id\tname\tprice\n1\tAsh, A.\t2.5\n2\tBo\t3\n3\tCy "C" Lee\t4.25\n',
    "pipes": 'id|name|price\n1|Ash, A.|2.5\n2|Bo|3\n3|Cy "C" Lee|4.25',
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed endings": CLEAN.replace("\n", "\r\n", 1).replace("\n2", "\r2"),
    "byte-order mark": "\ufeff" + CLEAN,
    "spaces": 'id, name, price\n1, "Ash, A.", 2.5\n2, Bo, 3\n3, "Cy ""C"" Lee", 4.25\n',
    "spaces but before quotes": 'id, name, price\n1,"Ash, A.", 2.5\n2, Bo, 3\n'
    '3,"Cy ""C"" Lee", 4.25',
    "underlined": "id,name,price\n--,----,=====\n" + BODY,
    "units": "id,name,price\n-,,$\n" + BODY,
    "single quotes": "'id','name','price'\n1,'Ash, A.',2.5\n2,'Bo',3\n3,'Cy \"C\" Lee',4.25\n",
    "backslashes": 'id,name,price\n1,Ash\\, A.,2.5\n2,Bo,3\n3,"Cy \\"C\\" Lee",4.25\n',
    "sep line": 'sep=:\nid:name:price\n1:Ash, A.:2.5\n2:Bo:3\n3:Cy "C" Lee:4.25\n',
    "title": "Price list\n\n" + CLEAN,
    "padded title": "Price list,,\n,,\nPrinted:,,\n" + CLEAN,
    "title with commas": "Prices, north, spring\n" + CLEAN,
    "comments": "# made by a script, version 2\n#\n" + CLEAN,
    "numbered columns": "1,2,3\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n2", "\n\n,,\n  \n2") + "\n,,\n\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": "id,name,price\n" + BODY.replace("\n", ",\n"),
    "margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "repeated header": CLEAN.replace("\n2", "\nid,name,price\n2"),
    "total": CLEAN + "Total,,9.75\n",
    "footers": CLEAN + "\nSource: the shop,,\n(3 rows)\n,,\n",
    "other case and spacing": " ID ,NAME,Price\n" + BODY,
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "ebcdic": CLEAN.encode("cp037"),
    "end-of-file mark": CLEAN + "\x1a",
}


@pytest.mark.parametrize("dataset", [None, DATASET], ids=["first file", "declared"])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_the_same_data_gives_the_same_table(form, dataset):
    result = read(SAME_TABLE[form], dataset)

    assert (result.names, result.types) == (
        ["id", "name", "price"],
        ["integer", "string", "number"],
    )
    assert (result.rows, result.rejects) == (ROWS, [])


@pytest.mark.parametrize(
    ("form", "reported"),
    [
        ("title", 'Line 1 is above the table and was not loaded: "Price list"'),
        ("total", "Line 5 is a footer"),
        ("footers", "(3 rows)"),
        ("blank rows", "Rows with no value were passed over: 2."),
        ("repeated header", "Rows that repeat the header were passed over: 1."),
    ],
)
def test_what_is_left_out_is_reported(form, reported):
    assert reported in " ".join(read(SAME_TABLE[form]).warnings)


def test_a_footer_can_be_loaded_after_all():
    assert read("name,n\nShell,1\nTotal,2\n", footer=False).rows == [("Shell", 1), ("Total", 2)]


@pytest.mark.parametrize(
    "file",
    [
        "group,n\nTotal,3\nA,1\nB,2\nTotal,3\n",
        "name,n,m\nA,1,2\nB,2,3\nAcme Trading Company,,\nC,,\n",
        "name,n\nA,1\nB,2\nC,3\nNote,4\n",
    ],
)
def test_last_rows_that_only_resemble_a_footer_are_data(file):
    assert len(read(file).rows) == 4


def test_a_file_with_no_header():
    first = read(BODY)
    assert (first.names, first.rows) == (["column_1", "column_2", "column_3"], ROWS)
    assert read(BODY, DATASET).rows == ROWS
    assert read("Price list\n" + BODY).rows == ROWS


@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("country,2019,2020\nDE,83,84\nFR,67,68\n", ["country", "2019", "2020"]),
        (",a\n0,x\n1,y\n", ["column_1", "a"]),
        ("#id,n\n1,2\n3,4\n", ["id", "n"]),
        ("first,last\nAnn,Ash\n", ["first", "last"]),
    ],
)
def test_unusual_headers_are_headers(file, names):
    assert read(file).names == names


def test_text_with_no_header_needs_the_option():
    dataset = declared({"first": "string", "last": "string"})

    with pytest.raises(FileError, match="header=false"):
        read("Ann,Ash\nBo,Birch\n", dataset)
    assert len(read("Ann,Ash\nBo,Birch\n", dataset, header=False).rows) == 2


@pytest.mark.parametrize(
    ("file", "values"),
    [
        ("name\nAsh, Ann\nBirch, Bo\n", ["Ash, Ann", "Birch, Bo"]),
        ("amount\n1,5\n22,75\n", [Decimal("1.5"), Decimal("22.75")]),
        ("name\nAnn Ash\nBob Elm\n", ["Ann Ash", "Bob Elm"]),
        ('n\n1\n""\n2\n', [1, None, 2]),
    ],
)
def test_one_column_stays_one(file, values):
    assert read(file).rows == [(value,) for value in values]


def test_short_rows_are_a_habit_or_a_fault():
    habit = read("a,b,c\n1,2\n3,4,5\n6,7\n8,9\n")
    assert habit.rows == [(1, 2, None), (3, 4, 5), (6, 7, None), (8, 9, None)]
    assert read("a,b,c\n1,2,3\n4,5\n6,7,8\n").faults == [(3, "too_few_fields")]
    assert read('a,b,c\n1,"x,y"\n2,"z"\n3,4,5\n').rows[0] == (1, "x,y", None)


@pytest.mark.parametrize(
    "broken",
    ['2,"open,3', '2,"a"b,3', '2,"He said "hi" to me",3', '2,"open,3\n3,5" nail,1'],
)
@pytest.mark.parametrize("later", ["9,z,1", '9,"z",1', '9,z,12"'])
def test_a_stray_quote_costs_one_row(broken, later):
    file = f"id,a,b\n1,x,1\n{broken}\n8,y,1\n{later}\n10,w,1\n"

    result = read(file, infer=False)

    assert result.faults == [(3, "stray_quote")]
    assert result.lines == [2, *range(4, file.count("\n") + 1)]


def test_a_backslash_that_escapes_nothing_stays():
    assert read('a,b\n1,"x \\"y\\""\n2,C:\\dir\n').column == ['x "y"', "C:\\dir"]
    assert read('a,b\n1,"C:\\dir\\"\n2,\\\\host\n').column == ["C:\\dir\\", "\\\\host"]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1252", "Müller – 5 €"),
        ("cp1252", "Genève"),
        ("cp932", "東京都の倉庫"),
        ("cp1251", "Склад в Москве"),
        ("cp1253", "Αποθήκη στην Αθήνα"),
        ("cp1255", "מחסן בירושלים"),
        ("cp1256", "مستودع في القاهرة"),
        ("cp866", "Склад в Москве"),
        ("big5", "臺北市的倉庫"),
        ("utf-16", "東 é"),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 20_000])
def test_encodings_and_byte_offsets(encoding, word, plain_rows):
    before = "n,word\n" + "1,plain\n" * plain_rows + f"2,{word}\n"

    result = read(
        f"{before}x,{word}\n".encode(encoding),
        declared({"n": "integer", "word": "string"}),
        chunk=50_001,
    )

    assert result.rows[-1] == (2, word)
    [reject] = result.rejects
    assert (reject.offset, reject.record) == (len(before.encode(encoding)), f"x,{word}")


def test_one_invalid_byte_costs_one_row():
    result = read("n,word\n1,Zoë\n".encode() + b"2,a\xffb\n" + "3,José\n".encode())

    assert result.column == ["Zoë", "José"]
    assert (result.faults, result.rejects[0].record) == ([(3, "invalid_encoding")], "2,a\\xffb")


def test_options_beat_detection():
    file = "junk,junk\nx:y\n~a:b~:é\n".encode("cp850")

    result = read(file, skip_lines=1, delimiter=":", quote="~", encoding="cp850")

    assert (result.names, result.rows) == (["x", "y"], [("a:b", "é")])


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "empty_file"),
        (b"\xef\xbb\xbf \r\n\n", "empty_file"),
        (b"\n<!DOCTYPE html>\n<html><body>404</body></html>", "html_page"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "binary_file"),
        (b"%PDF-1.7\n1 0 obj\n", "binary_file"),
        (b"a,b,c,d\n1,2,3,4\n", "too_many_columns"),
        (b"a,b\n1," + b"x" * 200_000 + b"\n", "record_too_large"),
        (b"a,b\n" + b"1,2\n" * 50_000 + b'3,"' + b"x\n" * 100_000 + b'"\n', "record_too_large"),
        (b"x" * 500_000, "record_too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("chunk", [4096, 1 << 20])
def test_refusals(content, code, chunk):
    with pytest.raises(FileError) as refusal:
        read(content, settings=Settings(max_columns=3, max_record_bytes=100_000), chunk=chunk)
    assert refusal.value.code == code


def test_an_unclosed_quote_in_a_long_file_is_no_large_record():
    file = b"a,b\n" + b"1,2\n" * 50_000 + b'3,"x\n' + b"4,5\n" * 100_000

    result = read(file, settings=Settings(max_record_bytes=100_000), chunk=30_000)

    assert (result.faults, len(result.rows)) == ([(50_002, "stray_quote")], 150_000)


words = st.text("abc XYZ,;|\t\"'\néß", min_size=1, max_size=8).map("w{}w".format)


@settings(max_examples=200)
@given(
    rows=st.lists(
        st.tuples(st.integers(-999, 10**12), words, st.none() | words), min_size=2, max_size=12
    ),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Stock report\n", "# note\n\n"]),
    chunk=st.integers(1, 200),
)
def test_random_tables_in_random_dialects_come_back_exactly(
    rows, delimiter, quoting, ending, encoding, title, chunk
):
    written = io.StringIO(newline="")
    writer = csv.writer(written, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([("n", "a", "b"), *rows])

    # A few random letters do not show a code page, so that one is named.
    named = {"encoding": encoding} if encoding == "cp1252" else {}
    result = read((title + written.getvalue()).encode(encoding), chunk=chunk, **named)

    assert (result.names, result.rows, result.rejects) == (["n", "a", "b"], rows, [])


@pytest.mark.parametrize(
    ("file", "names", "rows"),
    [
        (
            "Konto:;DE1;\nVon:;01.01.2024;\n\nTag;Text;Betrag\n15.01.2024;Miete;-8,00\n",
            ["tag", "text", "betrag"],
            1,
        ),
        (
            "Account,12345678\nDay,Text,Amount\n15/01/2024,Rent,-8.00\n16/01/2024,Tea,1\n",
            ["day", "text", "amount"],
            2,
        ),
        ("Created at\n2024-01-01 10:00:00\n", ["created_at"], 1),
        ("Product name\nWidget 1\nWidget 2\n", ["product_name"], 2),
        ("amount\n$1,200.50\n$2,750.00\n", ["amount"], 2),
        ("address\n12 High St, Leeds, UK\n3 Low Rd, York, UK\n", ["address"], 2),
        ("x y z\n1 2 3\n", ["x", "y", "z"], 1),
        ("1\tAnn\t\\N\n2\tBob\t5\n3\tCy\t6\n", ["column_1", "column_2", "column_3"], 3),
        ("1,Ann,London\n", ["column_1", "column_2", "column_3"], 1),
        ("name, city\nAnn,Rome\nBob,Oslo\n", ["name", "city"], 2),
        ("name,qty\r\r\nAnn,unknown\r\r\nBob,5\r\r\nCy,6\r\r\n", ["name", "qty"], 3),
        ("land,2020,2021\nFR,1500,1600\nDE,1700,1800\n", ["land", "2020", "2021"], 2),
        ("currency,rate\nEUR,\nUSD,1.1\nGBP,0.8\n", ["currency", "rate"], 3),
        ("name,mail,n\nAnn,a@x,1\nBob,b@x,2\nCount Basie,,\n", ["name", "mail", "n"], 3),
        ("id,name\n--,----\n1,Ann\n2,Bob\n", ["id", "name"], 2),
        ("\ufeffid,name\n1,a\n\ufeffid,name\n2,b\n", ["id", "name"], 2),
        ("item,qty\na,1\nSubtotal,1\nb,2\nTotal (2 items),3\n", ["item", "qty"], 3),
    ],
    ids=lambda value: value[:14] if isinstance(value, str) else "",
)
def test_the_table_is_found(file, names, rows):
    result = read(file)

    assert (result.names, len(result.rows), result.rejects) == (names, rows, [])


@pytest.mark.parametrize(
    ("file", "warning"),
    [
        ("item,qty\na,1\nb,2\nTotal,3\nConfidential,\n", 'may be a footer: "Total"'),
        ("day,text,n\n1,a,1\n2,b,2\n,Closing balance,3\n", "may be a footer"),
        ('id,name,n\n1,"Ann,5\n2,Bob,6\n3,Cy 5",7\n4,Di,8\n', "3 lines from line 2"),
        ("Ann,2020\nBob,15\nCy,7\n", "taken as the header"),
        ("Internal Server Error\n", "no rows"),
        ("id:name\n1:Ann\n", "one column"),
    ],
)
def test_a_close_call_is_reported(file, warning):
    assert warning in " ".join(read(file).warnings)


def test_ebcdic_is_not_mistaken_and_has_its_own_line_ending():
    assert read(b"id,name\n1,M\x81ller\n2,Bob\n").names == ["id", "name"]
    assert read("id,name\x851,Ann\x85".encode("cp037"), encoding="cp037").rows == [(1, "Ann")]


@pytest.mark.parametrize("upper", ["Region,Sales,,Costs,", "Region,Sales,Sales,Costs,Costs"])
def test_a_heading_that_spans_columns_is_joined_with_those_under_it(upper):
    result = read(f"{upper}\n,Q1,Q2,Q1,Q2\nNorth,1,2,3,4\nSouth,5,6,7,8\n")

    assert result.names == ["region", "sales_q1", "sales_q2", "costs_q1", "costs_q2"]
    assert result.rows == [("North", 1, 2, 3, 4), ("South", 5, 6, 7, 8)]


def test_a_first_row_of_words_is_kept_and_reported():
    result = read("a,b,\nnone,many,\n1,2,\n3,4,\n")

    assert result.rows == [("none", "many"), ("1", "2"), ("3", "4")]
    assert "Line 2 was read as a row, but may be a second header" in result.warnings[0]
