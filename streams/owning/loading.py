"""One attempt's load: from its first batch to the commit, or to the verdict that forbids one."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from forebay.projections import precedents
from forebay.projections.database import Connection
from forebay.projections.ledger import Ledger
from forebay.projections.writing import Write
from forebay.schemas import admission
from forebay.schemas.columns import Array
from forebay.schemas.commands import (
    Command,
    Conclude,
    Findings,
    MarkDuplicate,
    MarkReplaced,
    Revise,
)
from forebay.schemas.dataset import Dataset
from forebay.schemas.execution import Execution
from forebay.schemas.settings import Settings
from forebay.streams.owning.attempt import Attempt, Output
from forebay.streams.validation.sketch import Sketch
from forebay.streams.validation.validator import Validator


class _NotToCommitError(Exception):
    def __init__(self, verdict: Command) -> None:
        self.verdict = verdict


class Load:
    def __init__(
        self, ledger: Ledger, settings: Settings, dataset: Dataset, execution: Execution
    ) -> None:
        self._ledger = ledger
        self._settings = settings
        self._dataset = dataset
        self._execution = execution
        self._names: dict[str, Any] = {"dataset": dataset.name, "execution": execution.id}
        self._replaced: Execution | None = None
        self.thresholds = admission.thresholds_of(settings, dataset, execution.request)

    async def admit(self) -> bool:
        """Before any row is read. False if the file only repeats another, which ends it."""
        execution = self._execution
        if execution.upload.content:
            async with self._ledger.connection() as connection:
                duplicate = await self._duplicate(connection)
            if duplicate:
                await self._ledger.decide(duplicate)
                return False
        admission.check_mode(self._dataset, execution.mode)
        if replaces := execution.request.replaces:
            self._replaced = await self._ledger.execution(self._dataset.name, replaces)
            admission.check_replacement(self._dataset, execution.mode, self._replaced)
        return True

    @property
    def number(self) -> int:
        """A replacement takes the place of the load that it corrects."""
        return self._replaced_number or self._dataset.loads + 1

    @property
    def _replaced_number(self) -> int | None:
        return self._replaced.load_number if self._replaced else None

    @property
    def may_be_resent(self) -> bool:
        """With a key, a resent row is a reject. Without one it would be doubled in silence."""
        definition, execution = self._dataset.definition, self._execution
        keyed = definition is not None and bool(definition.schema.key)
        return execution.mode != "upsert" and bool(execution.filename) and not keyed

    async def run(
        self,
        attempt: Attempt,
        validator: Validator,
        first: Output,
        following: Callable[[], Awaitable[Output | None]],
        *,
        stage: bool,
    ) -> Execution:
        async def rows(output: Output | None) -> AsyncIterator[Array]:
            while output is not None:
                assert output.encoded is not None
                yield output.encoded
                output = await following()

        try:
            async with self._ledger.transaction() as connection:
                write = Write(
                    connection, self._dataset, self._execution.mode, self._replaced_number
                )
                await write.receive(first.fields, rows(first), stage=stage)
                findings = await attempt.conclude()
                if self._execution.upload.content is None:  # so `admit` could not tell
                    self._execution = await self._ledger.current(connection, self._execution)
                    if duplicate := await self._duplicate(connection):
                        raise _NotToCommitError(duplicate)
                self._check_counts(findings)
                limit = (self.thresholds.max_rejects or 0) - findings.rows.rejected
                written = await write.finish(
                    validator.definition, validator.present, self._settings, limit
                )
                conclusion = Conclude(
                    **self._names,
                    findings=findings,
                    load_number=self.number,
                    rows=findings.rows + written,
                    thresholds=self.thresholds,
                    resembles=await self._resembles(connection, attempt.sketch),
                )
                return await self._commit(connection, conclusion, validator, attempt.sketch)
        except _NotToCommitError as refusal:
            return (await self._ledger.decide(refusal.verdict)).execution or self._execution

    def _check_counts(self, findings: Findings) -> None:
        assert findings.reading is not None
        expected = {
            "the request": self._execution.request.expected_rows,
            "its trailer": findings.reading.trailer_rows,
        }
        admission.check_counts(findings.rows, self.thresholds, expected)

    async def _duplicate(self, connection: Connection) -> MarkDuplicate | None:
        earlier = await precedents.earlier_like(connection, self._execution)
        original = admission.original_of(self._dataset, self._execution, earlier)
        return MarkDuplicate(**self._names, original=original.id) if original else None

    async def _resembles(self, connection: Connection, sketch: Sketch | None) -> str | None:
        execution = self._execution
        if (
            sketch is None
            or execution.mode != "append"
            or execution.request.force
            or self._replaced
        ):
            return None
        for other, stored in await precedents.sketches_of_namesakes(
            connection, self._dataset, execution
        ):
            if sketch.mostly_repeats(Sketch(stored)):
                return other
        return None

    async def _commit(
        self,
        connection: Connection,
        conclusion: Conclude,
        validator: Validator,
        sketch: Sketch | None,
    ) -> Execution:
        ledger = self._ledger
        if sketch is not None:
            await precedents.keep_sketch(connection, self._execution, self.number, bytes(sketch))
        if validator.definition != self._dataset.definition:
            await ledger.decide_within(
                connection, Revise(**self._names, definition=validator.definition)
            )
        if self._replaced:
            replaced = MarkReplaced(
                dataset=self._dataset.name, execution=self._replaced.id, by=self._execution.id
            )
            await ledger.decide_within(connection, replaced)
        execution = (await ledger.decide_within(connection, conclusion)).execution
        if execution is None or execution.status != "loaded":
            raise _NotToCommitError(replace(conclusion, written=False))
        return execution
