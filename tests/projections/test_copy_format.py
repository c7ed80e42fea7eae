"""Whatever is encoded, PostgreSQL reads back exactly."""

from datetime import UTC
from decimal import Decimal

import numpy as np
import psycopg
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forebay.projections.copy_format import HEADER, TRAILER, encode_rows
from forebay.schemas.table_schema import Field

NUMBERS = st.from_regex(
    r"-?([0-9]{1,45}(\.[0-9]{0,45})?|\.[0-9]{1,9})([eE][-+]?[0-9]{1,3})?", fullmatch=True
)
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=4)
KINDS = [
    (Field(name="c", type="string"), TEXT, pa.string()),
    (Field(name="c", type="integer"), st.integers(-(2**63), 2**63 - 1), pa.int64()),
    (Field(name="c", type="number"), NUMBERS, pa.string()),
    (Field(name="c", type="boolean"), st.booleans(), pa.bool_()),
    (Field(name="c", type="date"), st.dates(), pa.date32()),
    (Field(name="c", type="time"), st.times(), pa.time64("us")),
    (Field(name="c", type="datetime", zoned=False), st.datetimes(), pa.timestamp("us")),
    (Field(name="c", type="datetime"), st.datetimes(timezones=st.just(UTC)), pa.timestamp("us")),
]


@st.composite
def tables(draw):
    kinds, rows = (
        draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=6)),
        draw(st.integers(1, 8)),
    )
    return [
        (
            field,
            arrow_type,
            draw(
                st.lists(
                    draw(st.sampled_from([values, values | st.none()])),
                    min_size=rows,
                    max_size=rows,
                )
            ),
        )
        for field, values, arrow_type in kinds
    ]


@pytest.fixture(scope="module")
def connection(server):
    with psycopg.connect(server.dsn, autocommit=True) as connection:
        yield connection


def exact(value):
    """1.5 and 1.50 are equal, but not the same."""
    return (value, min(value.as_tuple().exponent, 0)) if isinstance(value, Decimal) else value


@example(table=[(KINDS[2][0], pa.string(), ["-0.00", "9" * 999, None, "." + "1" * 150, "1E+300"])])
@given(table=tables())
def test_postgresql_reads_back_what_was_encoded(connection, table):
    fields = [field for field, _, _ in table]
    # Sliced, as Arrow arrays with an offset are easy to get wrong.
    columns = [pa.array([None, *values], arrow_type)[1:] for _, arrow_type, values in table]
    lines = np.arange(len(columns[0])) + 2**33
    types = ", ".join(f"c{n} {field.column_type}" for n, field in enumerate(fields))

    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMP TABLE t ({types}, _load integer, _line bigint)")
        with cursor.copy("COPY t FROM STDIN (FORMAT binary)") as copy:
            copy.write(HEADER + encode_rows(fields, columns, 7, lines).tobytes() + TRAILER)
        *stored, loads, stored_lines = zip(*cursor.execute("TABLE t", prepare=False), strict=True)

    for (field, _, values), read in zip(table, stored, strict=True):
        expected = [v and Decimal(v) for v in values] if field.type == "number" else values
        assert list(map(exact, read)) == list(map(exact, expected))
    assert (set(loads), list(stored_lines)) == ({7}, lines.tolist())
