"""What each kind of job does to a dataset's table, and what it has decided."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec.structs import replace

from forebay.projections import adopting, arrears, tables, timeline
from forebay.projections.database import Connection, refusals
from forebay.projections.footprints import Footprints
from forebay.projections.ledger import Ledger
from forebay.schemas import commands, undoing
from forebay.schemas.commands import Command, CompleteJob
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import LoadError, NotFoundError, RefusedError
from forebay.schemas.execution import Execution, Job, Kind, Rows
from forebay.schemas.names import qualify
from forebay.streams.log.chunking import ChunkWriter
from forebay.streams.log.records import ChunkKey
from forebay.streams.owning.resources import Resources
from forebay.streams.refolding.refold import Refold
from forebay.streams.refolding.stored_loads import StoredLoads


class JobWork:
    """Each kind changes the table and returns its outcome. Nothing is decided until `record`."""

    def __init__(
        self,
        resources: Resources,
        ledger: Ledger,
        connection: Connection,
        loads: StoredLoads,
        dataset: Dataset,
        execution: Execution,
        job: Job,
    ) -> None:
        self._resources = resources
        self._ledger = ledger
        self._connection = connection
        self._loads = loads
        self._timeline = loads.timeline
        self._dataset = dataset
        self._execution = execution
        self._job = job
        self._names: dict[str, Any] = {"dataset": dataset.name, "execution": execution.id}
        self._marks: list[Command] = []
        self._refolded: Rows | None = None

    async def do(self) -> Command:
        return await _KINDS[self._job.kind](self)

    async def record(self) -> None:
        for mark in self._marks:
            await self._ledger.decide_within(self._connection, mark)
        if self._refolded is not None:
            standing = await self._timeline.standing()
            refolded = commands.MarkRefolded(**self._names, standing=standing, rows=self._refolded)
            await self._ledger.decide_within(self._connection, refolded)

    async def roll_back(self) -> Command:
        target = await self._target()
        if self._job.to:
            return await self._take_out(await self._timeline.live(target.number + 1))
        return await self._take_out([target] * target.is_live)

    async def delete(self) -> Command:
        target, scope = await self._target(), self._job.scope or "log"
        sharers: list[Execution] = []
        if scope == "everything":
            sharers = await self._timeline.sharing_upload(target, copies=True) or [target]
            undoing.check_unused(each for each in sharers if each.id != target.id)
        outcome = await self._take_out([target] * (target.is_live and scope != "log"))
        by = self._execution.request.sender
        self._marks.append(commands.MarkDeleted(**self._about(target), by=by, scope=scope))
        self._marks += [commands.BeginErasure(**self._about(each)) for each in sharers]
        return outcome

    async def expire(self) -> Command:
        due = await timeline.expired(self._connection, self._job, self._dataset.name)
        self._marks += [commands.BeginErasure(**self._about(each)) for each in due]
        return CompleteJob(**self._names)

    async def drop(self) -> Command:
        await Footprints(self._connection, self._dataset).forget_images()
        await arrears.close(self._connection, self._dataset.name)
        dataset = self._dataset
        deleted = (
            await tables.drop_table(self._connection, dataset.table) if dataset.has_table else 0
        )
        usual = qualify(self._resources.settings.data_schema, dataset.name)
        return CompleteJob(
            **self._names,
            rows=Rows(deleted=deleted),
            next_table=usual if self._job.forget else None,
        )

    async def rebuild(self) -> Command:
        dataset, only_compare = self._dataset, self._job.kind == "verify"
        if not dataset.has_table:
            return CompleteJob(**self._names)
        is_missing = not await tables.exists(self._connection, dataset.table)
        if is_missing and only_compare:
            raise LoadError("table_missing", f"{dataset.table} is gone. A rebuild makes it again.")
        if is_missing:
            await self._make_table()
        force = self._execution.request.force or is_missing
        rows = await Refold(self._loads, dataset, force=force).rebuild(only_compare=only_compare)
        if rows != Rows():
            self._refolded = rows
            await self._advance_sequences()
        return CompleteJob(**self._names, rows=rows)

    async def adopt(self) -> Command:
        if self._job.target:
            return await self._adopt_again(await self._target())
        number = self._dataset.loads + 1
        connection, table, name = self._connection, self._execution.table, self._dataset.name
        try:
            definition, adoption = await adopting.adopt(
                connection, table, number, self._resources.settings
            )
        except ValueError as error:
            raise RefusedError("cannot_adopt", f"{table} cannot be a dataset: {error}.") from None
        chunks = ChunkWriter(self._resources.log, name, ChunkKey(self._execution.id, 0))
        with refusals():
            count = await connection.fetchval(f"SELECT count(*) FROM {table}")
            async for piece in adopting.export(connection, table, adoption):
                if chunks.add(piece):
                    await chunks.send()
        await chunks.send(last=True)
        return commands.CompleteAdoption(
            **self._names,
            table=(definition, adoption),
            load_number=number,
            upload=chunks.upload(complete=True),
            rows=Rows(read=count, good=count, inserted=count),
        )

    async def _adopt_again(self, first: Execution) -> Command:
        number = first.number
        if (
            not first.upload
            or number < self._dataset.base_load
            or await self._timeline.any_between(number, number + 1)
        ):
            raise RefusedError(
                "cannot_rerun",
                f"The adopted rows can only go back as load {number}. First roll back any load "
                "that has that number, and any later overwrite or drop.",
            )
        self._refolded = await Refold(self._loads, self._dataset).put_back(first)
        return commands.CompleteAdoption(
            **self._names, table=None, upload=first.upload, load_number=number, rows=first.rows
        )

    async def _target(self) -> Execution:
        if (target := await self._timeline.find(self._job.target)) is None:
            raise NotFoundError(
                "execution_not_found", f"{self._dataset.name} has no such execution."
            )
        undoing.check_target(self._job, target)
        return target

    async def _take_out(self, removed: Sequence[Execution]) -> Command:
        dataset, rows = self._dataset, Rows()
        undoing.check_removable(removed)
        if removed and await arrears.is_failed(self._connection, dataset.name):
            self._refolded = rows  # only the order changes, and the next replay makes the table
        elif removed:
            undoes_drop = any(each.number == dataset.drop_load for each in removed)
            if undoes_drop and not dataset.has_table:
                await self._make_table()
            if undoes_drop or dataset.has_table:
                made, force = replace(dataset, has_table=True), self._execution.request.force
                rows = await Refold(self._loads, made, force=force).take_out(removed)
            if undoes_drop:
                await self._advance_sequences()
            self._refolded = rows
        by, job = self._execution.request.sender, self._execution.id
        self._marks += [
            commands.MarkRolledBack(**self._about(e), by=by, job=job) for e in removed[::-1]
        ]
        return CompleteJob(**self._names, rows=rows, undone=tuple(each.id for each in removed))

    async def _make_table(self) -> None:
        absent = replace(self._dataset, has_table=False)
        assert absent.definition is not None
        await tables.fit_table(
            self._connection, absent, absent.definition, self._resources.settings
        )

    async def _advance_sequences(self) -> None:
        if self._dataset.adoption:
            with refusals():
                await adopting.advance_sequences(self._connection, self._dataset.table)

    def _about(self, execution: Execution) -> dict[str, Any]:
        return {"dataset": execution.dataset, "execution": execution.id}


_KINDS: dict[Kind, Callable[[JobWork], Awaitable[Command]]] = {
    "rollback": JobWork.roll_back,
    "delete": JobWork.delete,
    "expire": JobWork.expire,
    "drop": JobWork.drop,
    "rebuild": JobWork.rebuild,
    "verify": JobWork.rebuild,
    "adopt": JobWork.adopt,
}
