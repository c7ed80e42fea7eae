"""A look at the first rows of a file, by the same code that would load it. It stores nothing."""

from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from forebay.schemas.errors import Failure, ForebayError, NotDataError
from forebay.schemas.execution import Rows
from forebay.schemas.insight import PREVIEW_CHECKED, PREVIEW_SHOWN, Preview, Verdict
from forebay.schemas.table_schema import Field
from forebay.streams.validation.judging import Judged
from forebay.streams.validation.validator import Validator

_MESSAGES: dict[Verdict, str] = {
    "no_major_issues": "No major issues were found.",
    "type_undetermined": "The file's type could not be determined. Upload is not recommended.",
    "analysis_error": "There was an error during analysis.",
}
_SHOWN_CHARACTERS = 1000


def preview(validator: Validator, passwords: tuple[str, ...], chunks: Iterator[bytes]) -> Preview:
    try:
        batches = validator.judge_head(chunks, PREVIEW_CHECKED, passwords)
    except ForebayError as error:
        verdict: Verdict = (
            "type_undetermined" if isinstance(error, NotDataError) else "analysis_error"
        )
        return Preview(
            verdict=verdict,
            message=_MESSAGES[verdict],
            error=error.failure,
            warnings=tuple(validator.warnings),
        )
    rows, failure = sum((batch.rows for batch in batches), Rows()), None
    if 4 * rows.rejected > rows.read:
        counts = f"{rows.rejected} of the first {rows.read} rows would be rejected."
        failure = Failure("too_many_rejects", counts)
    verdict = "analysis_error" if failure else "no_major_issues"
    assert validator.reading is not None
    source = validator.reading.sources[0]
    return Preview(
        verdict=verdict,
        message=_MESSAGES[verdict],
        error=failure,
        warnings=tuple(validator.warnings),
        read=source.read,
        member=source.member,
        fields=batches[-1].fields,
        sample=list(islice((row for batch in batches for row in _shown(batch)), PREVIEW_SHOWN)),
        rows=rows,
        rejects=list(islice((each for batch in batches for each in batch.rejects), PREVIEW_SHOWN)),
    )


def _shown(batch: Judged) -> Iterator[list[str | None]]:
    columns = map(_as_text, batch.fields, batch.columns)
    return map(list, zip(*columns, strict=True))


def _as_text(field: Field, column: pa.Array) -> list[str | None]:
    texts = column[:PREVIEW_SHOWN].cast(pa.string()).to_pylist()
    if field.type in ("time", "datetime"):
        zone = "Z" * (field.column_type == "timestamptz")
        return [text and text.removesuffix(".000000") + zone for text in texts]
    return [text and text[:_SHOWN_CHARACTERS] for text in texts]
