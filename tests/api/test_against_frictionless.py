"""On the same schema and file, verdicts agree with the frictionless validator.

`DIFFERENT` is the table of differences in docs/definitions.md.
"""

import csv
import io

import frictionless
import pytest

NO_THRESHOLDS = {"warn_percent": 100}


def c(**constraints):
    return {"constraints": constraints}


SAME = [
    ({"type": "string", **c(minLength=2, maxLength=3)}, ["a", "éé", "abc", "abcd", ""]),
    ({"type": "string", **c(pattern="[a-c]+")}, ["abc", "abd", "xab"]),
    ({"type": "string", **c(enum=["a", "b"], required=True)}, ["a", "A", "", " a"]),
    ({"type": "string", **c(unique=True)}, ["a", "b", "a", "", ""]),
    (
        {"type": "string", "format": "email"},
        ["a@example.org", "a@", "a b@example.org", "a@example"],
    ),
    ({"type": "string", "format": "uri"}, ["https://example.org/a?b", "no uri"]),
    ({"type": "string", "format": "uuid"}, ["0a1b2c3d-0000-4000-8000-0123456789ab", "0a1b"]),
    ({"type": "string", "format": "binary"}, ["YWJj", "YQ==", "YQ"]),
    (
        {"type": "integer", **c(minimum=-1, maximum=10)},
        ["-2", "-1", "+10", "11", "007", "1.5", "x", " 3 "],
    ),
    ({"type": "integer", "bareNumber": False}, ["$5", "5%", "none"]),
    ({"type": "integer", "missingValues": ["-"]}, ["-", "1", "NA", ""]),
    (
        {"type": "number", **c(minimum="0.1", enum=["0.1", "2"])},
        ["0.10", "0.09", "2e0", "3", "1..2"],
    ),
    ({"type": "number", "decimalChar": ",", "groupChar": "."}, ["1.000,5", "2,5", "a"]),
    ({"type": "boolean"}, ["true", "FALSE", "1", "0", "2", "maybe"]),
    ({"type": "boolean", "trueValues": ["Y"], "falseValues": ["N"]}, ["Y", "N", "y", "true"]),
    ({"type": "date", **c(minimum="2024-01-01")}, ["2024-02-29", "2023-12-31", "2025-02-29", "x"]),
    (
        {"type": "date", "format": "%d/%m/%Y"},
        ["1/2/2024", "31/12/2024", "12/31/2024", "2024-01-01"],
    ),
    ({"type": "time", **c(maximum="12:00:00")}, ["09:00:00", "12:00:01", "25:00:00"]),
    (
        {"type": "datetime"},
        ["2024-01-01T00:00:00Z", "2024-01-01T00:00:00.5+01:00", "2024-13-01T00:00:00Z"],
    ),
    ({"type": "datetime", "format": "%Y%m%d %H%M"}, ["20240131 0930", "20240132 0930"]),
    ({"type": "year", **c(minimum=1900)}, ["2024", "1899", "20245", "x"]),
    ({"type": "duration"}, ["P1Y2M3DT4H5M6.5S", "PT0S", "P2W", "-P1D", "1D", "P"]),
    ({"type": "object", **c(minLength=1)}, ['{"a": 1}', "{}", "[1]", "{"]),
    ({"type": "array", **c(maxLength=1)}, ["[1]", "[1, 2]", "{}"]),
    ({"type": "any"}, ["1", "x"]),
]

# Each with whether Forebay takes it. Frictionless says the opposite.
DIFFERENT = [
    ({"type": "integer"}, "NA", True),
    ({"type": "integer"}, "1.0", True),
    ({"type": "number"}, "$1,234.50", True),
    ({"type": "boolean"}, "yes", True),
    ({"type": "date"}, "31 Jan 2024", True),
    ({"type": "time"}, "9:30 pm", True),
    ({"type": "year"}, "800", True),
    ({"type": "integer"}, "9223372036854775808", False),
    ({"type": "number"}, "NaN", False),
    ({"type": "number", "groupChar": ","}, "1,2,3", False),
    ({"type": "string"}, "a\x07", False),
    ({"type": "string", **c(pattern=r"\w")}, "é", False),
    ({"type": "datetime"}, "2024-01-01T00:00:00.0000001Z", False),
    ({"type": "time"}, "09:30:00+01:00", False),
]


def verdicts(server, dataset, schema, rows):
    """The lines and fields at fault: by Forebay, then by frictionless."""
    csv.writer(file := io.StringIO()).writerows(
        [[field["name"] for field in schema["fields"]], *rows]
    )
    server.put(dataset, schema).raise_for_status()
    execution = server.load(dataset, file.getvalue(), footer="false", **NO_THRESHOLDS)
    ours = {(r["line"], e["field"]) for r in server.rejects(execution) for e in r["errors"]}
    resource = frictionless.Resource(
        file.getvalue().encode(),
        format="csv",
        encoding="utf-8",
        schema=frictionless.Schema.from_descriptor(schema),
    )
    return ours, set(map(tuple, resource.validate().flatten(["rowNumber", "fieldName"])))


def one_field(server, dataset, field, values):
    schema = {"fields": [{"name": "id", "type": "integer"}, {"name": "v", **field}]}
    return verdicts(server, dataset, schema, enumerate(values))


@pytest.mark.parametrize(
    ("field", "values"), SAME, ids=lambda each: str(each)[:50] if isinstance(each, dict) else ""
)
def test_the_verdicts_agree(server, dataset, field, values):
    ours, theirs = one_field(server, dataset, field, values)

    assert ours == theirs
    assert ours or field["type"] == "any"


@pytest.mark.parametrize(("field", "value", "taken"), DIFFERENT)
def test_the_listed_differences_are_real(server, dataset, field, value, taken):
    ours, theirs = one_field(server, dataset, field, [value])

    assert (not ours, not theirs) == (taken, not taken)


def test_row_verdicts_agree(server, dataset):
    fields = [{"name": name, "type": "integer"} for name in "abc"]
    rows = [(1, 1, 1), (1, 2, 1), (1, 1, 2), (2, 2), (3, 3, 3, 3), (4, 4, 4), (5, 5, 5)]

    ours, theirs = verdicts(server, dataset, {"fields": fields, "primaryKey": ["a", "b"]}, rows)

    assert {line for line, _ in ours} == {line for line, _ in theirs} == {4, 5, 6}
