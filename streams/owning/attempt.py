"""One pass over an upload: read, judge and encode on a thread, and publish each batch's result."""

from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from forebay.projections.copy_format import encode_rows
from forebay.schemas.admission import check_reject_count
from forebay.schemas.columns import Array
from forebay.schemas.commands import Findings
from forebay.schemas.definition import Thresholds
from forebay.schemas.errors import AcquisitionError
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.table_schema import Field
from forebay.schemas.validations import BatchResult, Reject
from forebay.streams.log.writer import Receipt
from forebay.streams.memory import give_back
from forebay.streams.owning.resources import Resources
from forebay.streams.threads import Offloaded
from forebay.streams.validation.sketch import Sketch
from forebay.streams.validation.validator import Validator

# Well below the topic's limit, even if every character has to be escaped.
_RESULT_CHARACTERS = 1_000_000
_ERROR_CHARACTERS = 2000
_UNACKNOWLEDGED = 8
_TIDYING_BYTES = 160 << 20
_SMALL_BYTES = 256 << 10


class Output(NamedTuple):
    fields: tuple[Field, ...]
    # The good rows for COPY. None once this pass cannot load: see `Validator.stale`.
    encoded: Array | None
    rows: Rows
    rejects: list[Reject]
    stale: bool


class Attempt:
    def __init__(
        self,
        resources: Resources,
        execution: Execution,
        validator: Validator,
        chunks: AsyncGenerator[bytes],
        passwords: tuple[str, ...],
        thresholds: Thresholds,
        load_number: int | None,
        sketched: bool,
    ) -> None:
        self._thresholds = thresholds
        self.sketch = Sketch() if sketched else None
        self._log = resources.log
        self._execution = execution
        self._validator = validator
        self._passwords = passwords
        # None while the rows are only judged.
        self.load_number = load_number
        self._rows = Rows()
        self._fields: tuple[str, ...] = ()
        self._bytes_read = self._batches = 0
        self._offset = -1
        self._at_end = False
        self._receipts: deque[Receipt] = deque()
        validator.begin_pass()
        is_small = execution.content is not None and execution.content.size <= _SMALL_BYTES
        self._pipeline = Offloaded(self._work, chunks, resources.threads, is_small=is_small)

    async def __aenter__(self) -> "Attempt":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pipeline.close()

    async def next(self) -> Output | None:
        """The next batch, or None at the end of the file. Safe to cancel; pass it to `publish`."""
        try:
            output = await self._pipeline.next()
        except OSError as error:  # or it would pass for a lost connection, and be tried for ever
            message = f"The worker could not unpack the file: {error.strerror}. Check its TMPDIR."
            raise AcquisitionError("unpacking_failed", message) from error
        self._at_end = output is None
        return output

    async def publish(self, output: Output) -> None:
        self._rows += output.rows
        self._fields = tuple(field.name for field in output.fields)
        if output.rows.read or output.rejects:
            await self._send(rejects=output.rejects)
        if not output.stale:
            check_reject_count(self._rows.rejected, self._thresholds)

    async def publish_defaults(self, piece: bytes) -> None:
        for start in range(0, len(piece), _RESULT_CHARACTERS):
            await self._send(defaults=piece[start : start + _RESULT_CHARACTERS])

    async def conclude(self, error: str | None = None) -> Findings:
        """Returns once Kafka has every result that the findings rest on."""
        if error or self._validator.warnings or self._rows.rejected:
            await self._send(
                warnings=tuple(self._validator.warnings),
                headings=tuple(self._validator.headings.values()),
                fields=self._fields,
                error=error and error[:_ERROR_CHARACTERS],
            )
        await self._acknowledged(leaving=0)
        return Findings(
            attempt=self._execution.attempt,
            rows=self._rows,
            batches=self._batches,
            offset=self._offset,
            ended_at=datetime.now(UTC),
            reading=self._validator.reading if self._at_end else None,
        )

    def _work(self, chunks: Iterator[bytes]) -> Iterator[Output]:
        validator = self._validator
        for judged in validator.judge_file(self._counted(chunks), self._passwords):
            encoded = None
            if (load_number := self.load_number) and not validator.stale:
                encoded = encode_rows(judged.fields, judged.columns, load_number, judged.lines)
                if self.sketch is not None:
                    self.sketch.add(judged.columns, len(judged.lines))
            # Rejects take far more memory than rows, so a portion goes out before the next is made.
            last = Output(judged.fields, encoded, judged.rows, [], validator.stale)
            for portion in _portions(judged.rejects):
                if last.rejects:
                    yield last._replace(
                        rows=Rows(), encoded=None if encoded is None else encoded[:0]
                    )
                last = last._replace(rejects=portion)
            yield last

    def _counted(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._bytes_read += len(chunk)
            if self._bytes_read % _TIDYING_BYTES < len(chunk):
                give_back()
            yield chunk

    async def _send(self, **details: Any) -> None:
        self._batches += 1
        result = BatchResult(
            dataset=self._execution.dataset,
            execution=self._execution.id,
            attempt=self._execution.attempt,
            batch=self._batches,
            rows=self._rows,
            bytes_read=self._bytes_read,
            **details,
        )
        self._receipts.append(await self._log.result(result))
        await self._acknowledged(leaving=_UNACKNOWLEDGED)

    async def _acknowledged(self, leaving: int) -> None:
        while len(self._receipts) > leaving:
            self._offset = await self._receipts.popleft().offset()


def _portions(rejects: Iterable[Reject]) -> Iterator[list[Reject]]:
    """Each is small enough for a Kafka record."""
    portion: list[Reject] = []
    size = 0
    for reject in rejects:
        own = (
            100 + 2 * len(reject.record) + 300 * len(reject.errors) + 70 * len(reject.values or ())
        )
        if portion and size + own > _RESULT_CHARACTERS:
            yield portion
            portion, size = [], 0
        portion.append(reject)
        size += own
    if portion:
        yield portion
