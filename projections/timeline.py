"""A dataset's live executions in load order, and the uploads behind them, from the ledger."""

from collections.abc import Collection

import msgspec

from forebay.projections.database import Connection
from forebay.projections.sql import statements
from forebay.projections.states import executions_in
from forebay.schemas.dataset import Standing
from forebay.schemas.definition import Definition
from forebay.schemas.execution import Execution, Job

_SQL = statements("timeline")
_END = 2**31 - 1


class Timeline:
    def __init__(self, connection: Connection, dataset: str) -> None:
        self._connection = connection
        self._dataset = dataset
        self._definitions: dict[int | None, Definition] = {}

    async def live(self, start: int, stop: int = _END) -> list[Execution]:
        return await self._executions("live", self._dataset, start, stop)

    async def in_effect(self, below: int = _END) -> list[Execution]:
        """Those that a table of the loads below this number is the fold of."""
        base = await self._connection.fetchval(_SQL["base_below"], self._dataset, below)
        return await self.live(base, below)

    async def any_between(self, start: int, stop: int = _END) -> bool:
        return bool(
            await self._connection.fetchval(_SQL["any_between"], self._dataset, start, stop)
        )

    async def standing(self) -> Standing:
        [(base, drop, has_rows)] = await self._connection.fetch(_SQL["standing"], self._dataset)
        return Standing(base_load=base, drop_load=drop, has_rows=has_rows)

    async def named(self, ids: Collection[str | None]) -> list[Execution]:
        return await self._executions("named", self._dataset, ids)

    async def find(self, execution_id: str | None) -> Execution | None:
        return next(iter(await self.named([execution_id])), None)

    async def sharing_upload(
        self, execution: Execution, *, copies: bool = False
    ) -> list[Execution]:
        """The execution itself is among them."""
        upload = execution.upload and execution.upload.id
        return await self._executions("with_copies" if copies else "with_upload", upload)

    async def definition_of(self, load: Execution) -> Definition:
        """The one that its rows were judged by."""
        if (version := load.definition_version) not in self._definitions:
            stored = await self._connection.fetchval(_SQL["definition"], self._dataset, version)
            self._definitions[version] = msgspec.json.decode(stored, type=Definition)
        return self._definitions[version]

    async def _executions(self, query: str, *arguments: object) -> list[Execution]:
        return executions_in(await self._connection.fetch(_SQL[query], *arguments))


async def expired(connection: Connection, job: Job, dataset: str | None) -> list[Execution]:
    """Those whose uploads the job would erase, in one dataset or in all."""
    limits = (job.complete_before, job.unfinished_before)
    return executions_in(await connection.fetch(_SQL["expired"], dataset, *limits))


async def erasing(connection: Connection) -> list[Execution]:
    return executions_in(await connection.fetch(_SQL["erasing"]))


async def any_erasing(connection: Connection) -> bool:
    return bool(await connection.fetchval(_SQL["any_erasing"]))
