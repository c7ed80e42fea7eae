"""Public files and invented cases from a folder beside the checkout. Skipped where it is absent."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"
MANIFEST = SHARED / "real-files/manifest.json"


@pytest.mark.parametrize("case", sorted(SHARED.glob("cases/*")), ids=lambda path: path.name)
def test_cases(server, dataset, case):
    expected = json.loads((case / "expect.json").read_text())

    execution = server.load(dataset, next(case.glob("input*")).read_bytes())

    rows = server.rows(dataset)
    assert execution["rows"]["bad"] + execution["rows"]["ugly"] == expected["rejected_rows"]
    assert [f["title"] for f in server.get(f"datasets/{dataset}")["schema"]["fields"]] == expected[
        "columns"
    ]
    assert len(rows) == len(expected["rows"])
    for row, wanted in zip(rows, expected["rows"], strict=True):
        assert [
            format(v, "f") if isinstance(v, Decimal) else v if v is None else str(v) for v in row
        ] == wanted


@pytest.mark.parametrize(
    "entry", json.loads(MANIFEST.read_text()) if MANIFEST.exists() else [], ids=lambda e: e["file"]
)
def test_real_files(server, dataset, entry):
    execution = server.load(dataset, MANIFEST.with_name(entry["file"]).read_bytes())

    rows = server.rows(dataset)
    assert (len(rows), len(rows[0]), execution["rows"]["read"]) == (
        entry["rows"],
        entry["columns"],
        entry["rows"],
    )
    read = execution["reading"]["sources"][0]["read"]
    assert (read["skip_lines"] + 1 if read.get("header") else None) == entry["header_line"]
    assert read.get("encoding") == ("utf-8" if entry["encoding"] == "ascii" else entry["encoding"])


@pytest.mark.parametrize(
    "file", sorted(SHARED.glob("csv-spectrum/csvs/*")), ids=lambda path: path.name
)
def test_csv_spectrum(server, dataset, file):
    expected = json.loads((file.parents[1] / "json" / f"{file.stem}.json").read_text())

    server.load(dataset, file.read_bytes(), infer="false")

    assert server.rows(dataset) == [
        tuple(value or None for value in row.values()) for row in expected
    ]
