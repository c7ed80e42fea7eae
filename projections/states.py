"""Stored folds of the events. The ledger keeps one set and the history another."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import asyncpg
import msgspec

from forebay.projections.database import Call, Connection, execute_together
from forebay.projections.sql import statements
from forebay.schemas.dataset import Dataset
from forebay.schemas.execution import Execution
from forebay.schemas.names import qualify

Book = Literal["ledger", "history"]


class State(NamedTuple):
    dataset: Dataset
    execution: Execution | None


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def new_dataset(name: str, data_schema: str) -> Dataset:
    return Dataset(name=name, table=qualify(data_schema, name))


class States:
    def __init__(self, book: Book, data_schema: str) -> None:
        self._sql = statements("states", book=book)
        self._data_schema = data_schema

    async def load(self, connection: Connection, name: str, execution_id: str | None) -> State:
        [(dataset, execution)] = await connection.fetch(self._sql["load"], name, execution_id)
        return State(
            msgspec.json.decode(dataset, type=Dataset)
            if dataset
            else new_dataset(name, self._data_schema),
            msgspec.json.decode(execution, type=Execution) if execution else None,
        )

    async def save(self, connection: Connection, state: State, *also: Call) -> None:
        dataset, execution = state
        calls: list[Call] = [(self._sql["save_dataset"], *_dataset_row(dataset))]
        if execution is not None:
            calls.append((self._sql["save_execution"], *_execution_row(execution)))
        await execute_together(connection, *calls, *also)


def executions_in(rows: Iterable[asyncpg.Record]) -> list[Execution]:
    return [msgspec.json.decode(row["state"], type=Execution) for row in rows]


# These two are in the order of their tables' columns.


def _dataset_row(d: Dataset) -> tuple[object, ...]:
    auto = d.automation
    return (
        *(d.name, d.version if d.definition else 0, to_json(d), d.last_loaded_at, d.due_at, d.late),
        *(
            d.table if d.has_table else None,
            d.latest and d.latest.id,
            auto.recipe and auto.recipe.family,
        ),
        *(bool(auto.schedules), auto.tick_at, to_json(auto.awaited) if auto.awaited else None),
    )


def _execution_row(e: Execution) -> tuple[object, ...]:
    request, place = e.request, e.load_number if e.is_live else None
    return (
        *(e.id, e.dataset, e.kind, e.filename, request.sender, request.process_id),
        *(request.idempotency_key, e.started_at, e.status, e.attempt, e.upload and e.upload.id),
        *(e.content and e.content.sha256, e.duplicate_of, e.uploaded_at, e.finished_at, place),
        *(e.resets, e.rows.good, e.hidden, e.erasure, to_json(e)),
        *(
            request.jobs[-1] if request.jobs else None,
            request.source,
            request.stamp,
            e.rows.rejected,
        ),
    )
