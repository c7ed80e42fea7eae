"""Looking up recipes, and what runs have made. Workers read the ledger, and the API the history."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from forebay.projections.database import Connection, Database
from forebay.projections.sql import statements
from forebay.projections.states import Book, executions_in
from forebay.schemas.automation.graph import Graph, in_order, inputs_of
from forebay.schemas.automation.recipes import Family
from forebay.schemas.automation.runs import ITS_JOB
from forebay.schemas.dataset import Dataset
from forebay.schemas.execution import Content, Execution, Status
from forebay.schemas.facts import Fact, decode_fact


class Pulled(NamedTuple):
    """A file that has been taken from a source."""

    id: str
    path: str
    stamp: str
    sha256: str
    status: Status
    job: str | None

    @property
    def size(self) -> int:
        return int(self.stamp.partition("/")[0])


class Catalog:
    def __init__(self, source: Database | Connection, book: Book) -> None:
        self._source = source
        self._sql = statements("catalog", book=book)

    async def find(self, subject: str) -> Dataset | None:
        return (await self.named([subject])).get(subject)

    async def named(self, subjects: Iterable[str]) -> dict[str, Dataset]:
        return await self._states("named", list(subjects))

    async def recipes(self, *families: Family) -> dict[str, Dataset]:
        return await self._states("of_family", families)

    async def scheduled(self) -> dict[str, Dataset]:
        return await self._states("scheduled")

    async def graph(self) -> Graph:
        stages = await self.recipes("stage")
        return {name: inputs_of(each.automation.recipe) for name, each in stages.items()}

    async def stages_and_inputs(self) -> dict[str, Dataset]:
        stages = await self.recipes("stage")
        inputs = {name for each in stages.values() for name in inputs_of(each.automation.recipe)}
        return await self.named(inputs.difference(stages)) | stages

    async def refuse_cycle(self, stage: str, inputs: Sequence[str]) -> None:
        """In a transaction, whose lock keeps two new stages from closing a cycle together."""
        await self._source.fetch(self._sql["lock_graph"])
        in_order({**await self.graph(), stage: inputs})

    async def saved_as(self, subject: str, version: int) -> Fact | None:
        rows = await self._source.fetch(self._sql["version"], subject, version)
        return decode_fact(rows[0]["event"]) if rows else None

    async def made_by(self, job: str) -> list[Execution]:
        """The executions that a run has started, and those that they have, oldest first."""
        return await self._executions("made_by", job)

    async def loads_of(self, job: str) -> list[Execution]:
        return [each for each in await self.made_by(job) if each.kind == "load"]

    async def first_with_key(self, dataset: str, key: str) -> Execution | None:
        return next(iter(await self._executions("keyed", dataset, key)), None)

    async def open_results(self, dataset: str) -> list[Execution]:
        """The loads that runs have sent, and that have not ended."""
        return await self._executions("open_results", dataset)

    async def latest_live(self, dataset: str) -> Execution | None:
        return next(iter(await self._executions("latest_live", dataset)), None)

    async def pulled(self, dataset: str) -> list[Pulled]:
        """But for those that were stopped with their run: nobody has turned these files down."""
        return [
            Pulled(*file)
            for *file, state in await self._source.fetch(self._sql["pulled"], dataset)
            if not (state and _was_stopped(msgspec.json.decode(state, type=Execution)))
        ]

    async def withdrawn(self, dataset: str) -> list[Content]:
        """The uploads that were erased or rolled back, however they had come."""
        return [
            each.content for each in await self._executions("withdrawn", dataset) if each.content
        ]

    async def live_with_bytes(self, dataset: str, sha256: str, filename: str) -> Execution | None:
        """One of that name, if there are several."""
        return next(
            iter(await self._executions("live_with_bytes", dataset, sha256, filename)), None
        )

    async def due(self, now: datetime) -> list[str]:
        """Those with a tick due, or an input that has loaded."""
        return [name for (name,) in await self._source.fetch(self._sql["due"], now)]

    async def any_running(self, ids: Iterable[str | None]) -> bool:
        [(found,)] = await self._source.fetch(self._sql["running_among"], list(ids))
        return bool(found)

    async def _states(self, query: str, *arguments: object) -> dict[str, Dataset]:
        rows = await self._source.fetch(self._sql[query], *arguments)
        states = (msgspec.json.decode(state, type=Dataset) for (state,) in rows)
        return {each.name: each for each in states}

    async def _executions(self, query: str, *arguments: object) -> list[Execution]:
        return executions_in(await self._source.fetch(self._sql[query], *arguments))


def _was_stopped(load: Execution) -> bool:
    return any(action.by == ITS_JOB for action in load.actions)
