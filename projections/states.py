"""Stored folds of the events. The ledger keeps one set and the history another."""

from typing import Literal, NamedTuple

import msgspec

from forebay.projections.database import Connection
from forebay.projections.sql import statements
from forebay.schemas.dataset import Dataset
from forebay.schemas.execution import Execution
from forebay.schemas.names import qualify


class State(NamedTuple):
    dataset: Dataset
    execution: Execution | None


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def new_dataset(name: str, data_schema: str) -> Dataset:
    return Dataset(name=name, table=qualify(data_schema, name))


class States:
    def __init__(self, book: Literal["ledger", "history"], data_schema: str) -> None:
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

    async def save(self, connection: Connection, state: State) -> None:
        dataset, execution = state
        await connection.execute(
            self._sql["save_dataset"], dataset.name, dataset.version, to_json(dataset)
        )
        if execution is not None:
            content = execution.upload.content
            await connection.execute(
                self._sql["save_execution"],
                *(execution.id, dataset.name, execution.request.idempotency_key),
                *(execution.status, execution.attempt, content and content.sha256),
                *(execution.uploaded_at, to_json(execution)),
            )
