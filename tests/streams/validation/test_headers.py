import pytest
from msgspec.structs import replace

from forebay.schemas.errors import FileError
from forebay.schemas.options import ReadOptions
from tests.support.reading import declared, read


def test_awkward_headers_become_distinct_columns_and_match_again():
    long = "é" * 40
    header = [
        "Order ID",
        "order id",
        "",
        "xmin",
        "_load",
        "मूल्य",
        "%",
        f"{long} a",
        f"{long} b",
        "a+",
        "a-",
    ]
    file = ",".join(header) + "\n" + ",".join(map(str, range(10, 21))) + "\n"

    first = read(file)

    assert first.names == [
        *("order_id", "order_id_2", "column_3", "xmin_", "load", "मूल्य", "column_7"),
        *("é" * 31, "é" * 30 + "_2", "a", "a_2"),
    ]
    assert [field.title for field in first.fields] == header
    dataset = declared({f.name: {"type": f.type, "title": f.title} for f in first.fields})
    backwards = "\n".join(",".join(line.split(",")[::-1]) for line in file.splitlines())
    assert read(backwards, dataset).rows == first.rows


def test_headers_match_in_any_order_case_and_spacing_and_by_alias():
    dataset = declared({"order_id": "integer", "qty": {"type": "integer", "aliases": ["Menge"]}})

    assert read("MENGE, OrderId \n2,1\n", dataset).rows == [(1, 2)]


def test_a_changed_format_is_reported_or_refused():
    recorded = ReadOptions(format="delimited", delimiter=",", row_delimiter="lf")
    loose, locked = (
        replace(declared({"a": "integer", "b": "integer"}, lock_format=lock), first_format=recorded)
        for lock in (False, True)
    )

    assert read("a,b\n1,2\n", locked).warnings == []
    assert 'its delimiter is ";", not ","' in read("a;b\n1;2\n", loose).warnings[0]
    for file, named in (
        ("a;b\n1;2\n", '";", not ","'),
        ("a,b\r\n1,2\r\n", "crlf, not lf"),
        ('{"a":1}', "jsonl, not delimited"),
    ):
        with pytest.raises(FileError, match=named):
            read(file, locked)


def test_the_request_beats_what_the_definition_pins():
    dataset = declared({"a": "integer", "d": "date"}, read={"delimiter": ":", "date_order": "dmy"})

    assert read("a:d\n1:01/02/2024\n", dataset).column[0].month == 2
    assert read("a:d\n1:01/02/2024\n", dataset, date_order="mdy").column[0].month == 1
