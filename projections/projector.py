"""Projects one partition's events and validation results into the history tables."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from forebay.projections.database import Call, Connection, Database, execute_together
from forebay.projections.fencing import FencedError, end_marked
from forebay.projections.sql import statements
from forebay.projections.states import State, States, to_json
from forebay.projections.totals import increments
from forebay.schemas import events
from forebay.schemas.evolve import evolve, execution_of
from forebay.schemas.facts import Fact, encode_fact
from forebay.schemas.validations import BatchResult, Reject

_SQL = statements("projector")


class Position(NamedTuple):
    """The offsets of the next records to project."""

    events: int
    validations: int


def channel(database: Database) -> str:
    """Where the ids of executions and commands with news are announced."""
    return database.settings.system_schema


class Projector:
    def __init__(self, database: Database, partition: int, position: Position) -> None:
        self._database = database
        self._partition = partition
        self._states = States("history", database.settings.data_schema)
        self.position = position

    @classmethod
    async def resume(cls, database: Database, partition: int) -> "Projector":
        await end_marked(database, "history_positions", partition)
        [row] = await database.fetch(_SQL["positions"], partition)
        return cls(database, partition, Position(*row))

    async def project(
        self,
        results: Sequence[BatchResult],
        facts: Sequence[Fact],
        position: Position,
        erased: Collection[str] = (),
    ) -> None:
        """Apply the records up to `position`. It commits with them, so each counts once."""
        async with self._database.transaction() as connection:
            moved = (self._partition, *self.position, *position)
            if not await connection.fetchval(_SQL["advance"], *moved):
                raise FencedError(self._partition)
            await self._add_results(connection, results)
            await self._add_facts(connection, facts)
            # On the event, to be prompt; on the tombstones, for results that the event overtook.
            begun = [f.event.execution for f in facts if isinstance(f.event, events.ErasureStarted)]
            if erased or begun:
                await connection.execute(_SQL["erase"], [*erased, *begun])
        self.position = position

    async def _add_results(self, connection: Connection, results: Sequence[BatchResult]) -> None:
        for key, run in groupby(results, lambda result: (result.execution, result.attempt)):
            latest = await connection.fetchval(_SQL["latest_batch"], *key) or 0
            fresh = []
            for result in run:
                if result.batch > latest:  # else a producer has sent it twice
                    fresh.append(result)
                    latest = result.batch
            if rejects := [
                _reject_row(*key, reject) for result in fresh for reject in result.rejects
            ]:
                await connection.copy_records_to_table("rejects", records=rejects)
                causes = [(*key, *row) for result in fresh for row in _causes(result.rejects)]
                await connection.copy_records_to_table("causes", records=causes)
            if fresh:
                summary = to_json(replace(fresh[-1], rejects=[], defaults=b""))
                await connection.execute(_SQL["save_progress"], *key, latest, summary)

    async def _add_facts(self, connection: Connection, facts: Sequence[Fact]) -> None:
        totals: defaultdict[tuple[str, str], float] = defaultdict(float)
        news: set[str] = set()
        told: list[tuple[str, int, bytes]] = []
        # A run of facts about one execution is folded in memory, and saved once.
        for (name, execution_id), run in groupby(
            facts, lambda f: (f.dataset, execution_of(f.event))
        ):
            dataset, execution = await self._states.load(connection, name, execution_id)
            for fact in run:
                if fact.sequence <= dataset.sequence:
                    continue  # the outbox sent it twice
                dataset, execution = evolve(dataset, execution, fact)
                news.update(await self._answer(connection, fact.event))
                if isinstance(event := fact.event, events.RecipeSaved | events.DatasetDefined):
                    version = (name, event.type, event.version, encode_fact(fact))
                    await connection.execute(_SQL["keep_version"], *version)
                if execution is not None:
                    news.add(execution.id)
                    told.append((execution.id, fact.sequence, encode_fact(fact)))
                    for key, amount in increments(fact.event, execution):
                        totals[key] += amount
            await self._states.save(connection, State(dataset, execution))
            if execution and execution.attempt > 1 and execution.status != "running":
                await connection.execute(
                    _SQL["discard_earlier_attempts"], execution.id, execution.attempt
                )
        calls: list[Call] = []
        if told:
            calls.append((_SQL["add_facts"], *zip(*told, strict=True)))
        if totals:
            columns = (*zip(*totals, strict=True), list(totals.values()))
            calls.append((_SQL["add_to_totals"], self._partition, *columns))
        if news:
            await execute_together(
                connection, *calls, (_SQL["notify"], channel(self._database), news)
            )

    async def _answer(self, connection: Connection, event: events.Event) -> list[str]:
        """Record the answer to the request that the event names, if it names one."""
        if not (command := getattr(event, "command", None)):
            return []
        error = event.error if isinstance(event, events.CommandDeclined) else None
        await connection.execute(_SQL["answer"], command, error and to_json(error))
        return [command]


def _causes(rejects: Sequence[Reject]) -> Iterator[tuple[object, ...]]:
    offsets = defaultdict[tuple[object, ...], list[int]](list)
    for reject in rejects:
        for error in reject.errors:
            offsets[reject.kind, error.field, error.code].append(reject.offset)
    for cause, found in offsets.items():
        yield rejects[0].offset, rejects[-1].offset, found[0], *cause, len(found)


def _reject_row(execution: str, attempt: int, reject: Reject) -> tuple[object, ...]:
    return (
        *(
            execution,
            attempt,
            reject.offset,
            reject.line,
            reject.kind,
            reject.member,
            reject.truncated,
        ),
        [error.field for error in reject.errors],
        [error.code for error in reject.errors],
        to_json(reject),
    )
