"""Reading and judging a file with no Kafka and no PostgreSQL, in passes as a worker does."""

from dataclasses import dataclass
from decimal import Decimal

import msgspec
import numpy as np

from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.execution import Reading, Request, Rows
from forebay.schemas.options import ReadOptions
from forebay.schemas.redefining import with_fields
from forebay.schemas.settings import Settings
from forebay.streams.validation.rereading import Rereading
from forebay.streams.validation.validator import Validator


@dataclass
class Result:
    fields: tuple
    rows: list
    lines: list
    rejects: list
    counts: Rows
    warnings: list
    reading: Reading

    @property
    def names(self):
        return [field.name for field in self.fields]

    @property
    def types(self):
        return [field.type for field in self.fields]

    @property
    def column(self):
        """The values of the last column."""
        return [row[-1] for row in self.rows]

    @property
    def faults(self):
        return [(reject.line, error.code) for reject in self.rejects for error in reject.errors]


def declared(fields, schema=None, **rest):
    """A dataset. `fields` maps each name to its type, or to the rest of its descriptor."""
    described = [
        {"name": name, **({"type": field} if isinstance(field, str) else field)}
        for name, field in fields.items()
    ]
    document = {"schema": {"fields": described, **(schema or {})}, **rest}
    return Dataset(
        name="d",
        table="d",
        definition=msgspec.convert(document, Definition),
        version=1,
        declared=True,
    )


def read(
    content, dataset=None, *, chunk=1 << 20, settings=None, infer=True, passwords=(), **options
):
    """`chunk` is a size, or the list of places at which to cut."""
    data = content.encode() if isinstance(content, str) else content
    cuts = range(chunk, len(data), chunk) if isinstance(chunk, int) else sorted(chunk)
    pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
    request = Request(sender="me", label="L", infer=infer, read=ReadOptions(**options))
    validator = Validator(dataset or Dataset(name="d", table="d"), request, settings or Settings())
    batches = list(validator.judge_file(iter(pieces), passwords))
    if validator.stale:
        validator.begin_pass()
        batches = list(validator.judge_file(iter(pieces), passwords))
        assert not validator.stale
    result = Result(
        fields=batches[-1].fields,
        rows=[row for batch in batches for row in _rows(batch)],
        lines=[line for batch in batches for line in batch.lines.tolist()],
        rejects=[reject for batch in batches for reject in batch.rejects],
        counts=sum((batch.rows for batch in batches), Rows()),
        warnings=validator.warnings,
        reading=validator.reading,
    )
    _read_again(data, dataset, request, result, settings or Settings(), passwords)
    return result


def _read_again(data, dataset, request, result, settings, passwords):
    """Whatever a test reads must come back the same from what its events would record."""
    definition = with_fields(dataset and dataset.definition, result.fields)
    reading = msgspec.json.decode(msgspec.json.encode(result.reading), type=Reading)
    rejected = np.array([reject.line for reject in result.rejects], np.int64)
    again = Rereading(definition, request.read, reading, rejected, upsert=False)
    third = len(data) // 3
    batches = again.batches(iter([data[:third], data[third:]]), settings, passwords)
    assert [line for _, lines in batches for line in lines.tolist()] == result.lines
    assert str(again.digest) == reading.digest


def column_of(values, field=None, delimiter=";", **options):
    """Reads the values as the last of two columns."""
    quoted = ['"' + value.replace('"', '""') + '"' for value in values]
    text = f"id{delimiter}v\n" + "".join(f"{n}{delimiter}{v}\n" for n, v in enumerate(quoted))
    return read(text, field and declared({"id": "integer", "v": field}), **options)


def _rows(batch):
    columns = [
        [value and Decimal(value) for value in column.to_pylist()]
        if field.type == "number"
        else column.to_pylist()
        for field, column in zip(batch.fields, batch.columns, strict=True)
    ]
    return zip(*columns, strict=True)
