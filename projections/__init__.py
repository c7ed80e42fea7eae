"""All that lives in PostgreSQL: dataset tables, the ledger and the history."""
