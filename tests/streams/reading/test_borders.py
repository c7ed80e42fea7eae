"""The result is the same wherever the chunk borders fall."""

import csv
import io

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from forebay.streams.reading import delimited, text
from forebay.streams.reading.context import Context
from forebay.streams.reading.formats import read_upload
from tests.support.reading import declared, read

DATASET = declared({"id": "integer", "note": "string", "more": "string"})


@pytest.fixture(autouse=True, scope="module")
def a_batch_for_every_chunk():
    """The reader gathers small chunks into one batch, which would hide the borders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "WINDOW_STEP", 1)
        patch.setattr(delimited, "SAMPLE_BYTES", 16)
        patch.setattr(text, "SAMPLE_BYTES", 16)
        patch.setattr("forebay.streams.reading.formats.SAMPLE_BYTES", 16)
        yield


# Enough sound rows to get past the sample, which is always read in one piece.
LEAD = "id,note,more\n" + "".join(f"{n},a,b\n" for n in range(40))
cells = st.text('ab ,"\n\ré東𝄞\ufeff', max_size=6)
debris = st.lists(
    st.sampled_from(["1", "x", ",", ",", '"', '""', "\n", "\r\n", "\r", "é", "\0", "\\", " "]),
    max_size=60,
)


def cuts_in(data):
    return st.lists(st.integers(len(LEAD), max(len(data), len(LEAD))), max_size=12)


@given(st.lists(st.tuples(cells, cells), max_size=8), st.sampled_from(["\n", "\r\n"]), st.data())
def test_sound_rows_come_back_exactly(rows, ending, data):
    records = []
    for n, row in enumerate(rows):
        csv.writer(written := io.StringIO(newline="")).writerow((n, *row))
        records.append(written.getvalue().removesuffix("\r\n") + ending)
    file = (LEAD + "".join(records)).encode()

    result = read(file, DATASET, chunk=data.draw(cuts_in(file) | st.just(1)))

    assert result.rejects == []
    assert result.rows[40:] == [(n, a or None, b or None) for n, (a, b) in enumerate(rows)]


@settings(max_examples=300)
@given(debris, st.booleans(), st.sampled_from([{}, {"escape": "\\"}, {"skip_space": True}]))
@example(['1,"a\n', "2,b,c\n", '3,d",e,f\n'], False, {})
def test_any_debris_is_judged_alike_however_it_is_cut(pieces, cut_character, options):
    file = (LEAD + "".join(pieces)).encode() + b"\xe6\x9d" * cut_character

    whole = read(file, DATASET, **options)

    assert read(file, DATASET, chunk=[len(LEAD), *range(len(LEAD), len(file))], **options) == whole
    assert whole.counts.read == len(whole.rows) + len(whole.rejects)
    lines = file.splitlines(keepends=True)
    for reject in whole.rejects:
        assert reject.offset == len(b"".join(lines[: reject.line - 1]))


def test_the_borders_are_real():
    """Guards the fixture above: without it, these tests would compare one batch with itself."""

    pieces = [LEAD.encode(), *[b"1,a,b\n"] * 100]

    assert len(list(read_upload(pieces, Context()))) > 50
