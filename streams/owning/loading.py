"""One attempt's load: from its first batch to the commit, or to the verdict that forbids one."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from forebay.projections import precedents
from forebay.projections.database import Connection
from forebay.projections.ledger import Ledger, NotToCommitError
from forebay.projections.staging import Stage
from forebay.projections.timeline import Timeline
from forebay.projections.writing import Write
from forebay.schemas import admission
from forebay.schemas.columns import Array
from forebay.schemas.commands import (
    Conclude,
    Findings,
    MarkDuplicate,
    MarkRefolded,
    MarkRolledBack,
    Revise,
)
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.execution import Execution, Rows
from forebay.schemas.redefining import with_fields
from forebay.streams.owning.attempt import Attempt, Output
from forebay.streams.owning.placing import Placement, placement_of
from forebay.streams.owning.resources import Resources
from forebay.streams.refolding.refold import Refold
from forebay.streams.refolding.stored_loads import StoredLoads
from forebay.streams.validation.sketch import Sketch
from forebay.streams.validation.validator import Validator


class Load:
    def __init__(
        self, resources: Resources, ledger: Ledger, dataset: Dataset, execution: Execution
    ) -> None:
        self._resources = resources
        self._ledger = ledger
        self._execution = execution
        self._mode = execution.mode or "append"
        self._names: dict[str, Any] = {"dataset": dataset.name, "execution": execution.id}
        self._placement = Placement()
        # As the file meets it.
        self.dataset = dataset
        self.thresholds = admission.thresholds_of(resources.settings, dataset, execution.request)

    async def admit(self) -> bool:
        """Before any row is read. False if the file only repeats another, which ends it."""
        request, duplicate = self._execution.request, None
        if self._execution.content:
            async with self._ledger.connection() as connection:
                # A retry of a replacement is a duplicate. A rerun that replaces a load never is.
                duplicate = await self._duplicate(connection)
                if request.rerun_of or (request.replaces and not duplicate):
                    await self._take_place(Timeline(connection, self.dataset.name))
        if duplicate and not self._placement.replaced:
            await self._ledger.decide(duplicate)
            return False
        admission.check_mode(self.dataset, self._mode)
        admission.check_basis(self.dataset, request)
        return True

    async def _take_place(self, timeline: Timeline) -> None:
        dataset, request = self.dataset, self._execution.request
        number, replaced = self._placement = await placement_of(timeline, dataset, self._execution)
        if not (number and replaced) or dataset.declared:
            return
        # Types that came from misreading a dataset's only file must not outlast it.
        if (request.read, request.infer) != (
            replaced.request.read,
            replaced.request.infer,
        ) and not (
            await timeline.any_between(dataset.drop_load + 1, number)
            or await timeline.any_between(number + 1)
        ):
            self.dataset = replace(dataset, has_rows=False, first_format=None)

    @property
    def number(self) -> int:
        return self._placement.number or self.dataset.loads + 1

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

        definition = with_fields(self.dataset.definition, first.fields)
        try:
            async with (
                self._ledger.transaction() as connection,
                StoredLoads(self._resources.means, Stage(connection), self.dataset) as loads,
            ):
                write, refold = await self._begin(loads, definition, validator)
                drafted = refold is not None and refold.is_drafted
                await write.receive(first.fields, rows(first), stage=stage or drafted)
                async for piece in write.fill_defaults(validator.present, self.dataset.table):
                    await attempt.publish_defaults(piece)
                findings = await attempt.conclude()
                await self._check_whole(connection, findings)
                written, changed = await self._finish(write, refold, validator, findings)
                conclusion = Conclude(
                    **self._names,
                    findings=findings,
                    load_number=self.number,
                    rows=findings.rows + written,
                    thresholds=self.thresholds,
                    taken_over=write.taken_over,
                    resembles=await self._resembles(connection, attempt.sketch),
                    replaces=replaced.id if (replaced := self._placement.replaced) else None,
                )
                await self._make_way(connection, changed)
                return await self._commit(connection, conclusion, definition, attempt.sketch)
        except NotToCommitError as refusal:
            return (await self._ledger.decide(refusal.outcome)).execution or self._execution

    async def _begin(
        self, loads: StoredLoads, definition: Definition, validator: Validator
    ) -> tuple[Write, Refold | None]:
        dataset, (number, replaced) = self.dataset, self._placement
        if number is None:
            settings, execution_id = self._resources.settings, self._execution.id
            return Write(loads.stage, settings, dataset, definition, self._mode, execution_id), None
        if number < dataset.base_load:
            validator.warnings.append(
                f"It takes the place of load {number}, so the overwrite that is load "
                f"{dataset.base_load} hides its rows."
            )
        refold = Refold(loads, dataset, definition)
        placed = replace(self._execution, load_number=number)
        return await refold.make_room(placed, replaced), refold

    async def _make_way(self, connection: Connection, changed: Rows) -> None:
        number, replaced = self._placement
        request, name = self._execution.request, self.dataset.name
        if replaced:
            by = request.rerun_by or request.sender
            mark = MarkRolledBack(
                dataset=name, execution=replaced.id, by=by, replaced_by=self._execution.id
            )
            await self._ledger.decide_within(connection, mark)
        if number or replaced:
            standing = await Timeline(connection, name).standing()
            await self._ledger.decide_within(
                connection, MarkRefolded(**self._names, standing=standing, rows=changed)
            )

    async def _finish(
        self, write: Write, refold: Refold | None, validator: Validator, findings: Findings
    ) -> tuple[Rows, Rows]:
        """What the file did at its place in the order, and what that did to the table."""
        limit = (self.thresholds.max_rejects or 0) - findings.rows.rejected
        await write.conform(limit)
        written = await write.finish(validator.present, limit)
        if refold is None:
            return written, Rows()
        displaced = Rows(deleted=await refold.displaced())
        direct = Rows() if refold.is_drafted else written
        return written + displaced, direct + await refold.finish(limit)

    async def _check_whole(self, connection: Connection, findings: Findings) -> None:
        """What can be told only at the end of the file."""
        if self._execution.content is None:  # so `admit` could not tell
            self._execution = await self._ledger.current(connection, self._execution)
            if duplicate := await self._duplicate(connection):
                raise NotToCommitError(duplicate)
        assert findings.reading is not None
        expected = {
            "the request": self._execution.request.expected_rows,
            "its trailer": findings.reading.trailer_rows,
        }
        admission.check_counts(findings.rows, self.thresholds, expected)

    async def _duplicate(self, connection: Connection) -> MarkDuplicate | None:
        earlier = await precedents.earlier_like(connection, self._execution)
        original = admission.original_of(self.dataset, self._execution, earlier)
        return MarkDuplicate(**self._names, original=original.id) if original else None

    async def _resembles(self, connection: Connection, sketch: Sketch | None) -> str | None:
        execution = self._execution
        if (
            sketch is None
            or execution.mode != "append"
            or execution.request.force
            or self._placement != Placement()
        ):
            return None
        for other, stored in await precedents.sketches_of_namesakes(
            connection, self.dataset, execution
        ):
            if sketch.mostly_repeats(Sketch(stored)):
                return other
        return None

    async def _commit(
        self,
        connection: Connection,
        conclusion: Conclude,
        definition: Definition,
        sketch: Sketch | None,
    ) -> Execution:
        ledger = self._ledger
        if sketch is not None:
            await precedents.keep_sketch(connection, self._execution, self.number, bytes(sketch))
        if definition != self.dataset.definition:
            await ledger.decide_within(connection, Revise(**self._names, definition=definition))
        execution = (await ledger.decide_within(connection, conclusion)).execution
        if execution is None or execution.status != "loaded":
            raise NotToCommitError(replace(conclusion, written=False))
        return execution
