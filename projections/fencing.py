"""Ending the transactions of a partition's former owner. No timeout frees one frozen in a COPY."""

from typing import Literal

from forebay.projections.database import Connection, Database
from forebay.projections.sql import statements
from forebay.schemas.errors import UnavailableError

# The ledger and the history have owners of their own. Each goes by the table of its positions.
Book = Literal["partitions", "history_positions"]

_SQL = statements("fencing")


class FencedError(UnavailableError):
    def __init__(self, partition: int) -> None:
        super().__init__(f"Partition {partition} has another owner, or the database was restored.")


async def mark(connection: Connection, partition: int) -> None:
    """Show a later owner that this transaction is one to end."""
    await connection.execute(_SQL["mark"], partition)


async def end_marked(database: Database, book: Book, partition: int) -> None:
    await database.fetch(_SQL["end_marked"], book, partition)
