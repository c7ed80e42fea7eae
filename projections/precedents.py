"""Earlier executions that a file may repeat."""

from forebay.projections.database import Connection
from forebay.projections.sql import statements
from forebay.projections.states import executions_in
from forebay.schemas.dataset import Dataset
from forebay.schemas.execution import Execution

_SQL = statements("ledger")


async def earlier_like(connection: Connection, execution: Execution) -> list[Execution]:
    """Those with its idempotency key or its content."""
    content, key = execution.content, execution.request.idempotency_key
    rows = await connection.fetch(
        _SQL["earlier_like"],
        *(execution.dataset, content and content.sha256, key, execution.uploaded_at, execution.id),
    )
    return executions_in(rows)


async def sketches_of_namesakes(
    connection: Connection, dataset: Dataset, execution: Execution
) -> list[tuple[str, bytes]]:
    """Of the sender's live loads with the same file name, newest first."""
    named = (dataset.name, execution.filename, dataset.base_load, execution.request.sender)
    return [
        (other, sketch)
        for other, sketch in await connection.fetch(_SQL["sketches_of_namesakes"], *named)
    ]


async def keep_sketch(
    connection: Connection, execution: Execution, load_number: int, sketch: bytes
) -> None:
    row = (execution.dataset, load_number, execution.id, execution.filename, sketch)
    await connection.execute(_SQL["keep_sketch"], *row)
