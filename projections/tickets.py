"""The sign-in tickets that have been used."""

from forebay.projections.database import Database

_SPEND = """
WITH forgotten AS (DELETE FROM spent_tickets WHERE spent_at < now() - interval '1 day')
INSERT INTO spent_tickets (nonce) VALUES ($1) ON CONFLICT DO NOTHING RETURNING true
"""


async def spend_ticket(database: Database, nonce: str) -> bool:
    """False if it had been used already."""
    return bool(await database.fetch(_SPEND, nonce))
