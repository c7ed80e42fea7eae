-- name: lock
-- The lock of a frozen process goes with its session, which ends once it stops answering.
SET idle_session_timeout = '15s';
SELECT pg_advisory_lock('arrears'::regclass::oid::bigint)

-- name: events_offsets
SELECT partition, events_offset FROM partitions

-- name: sequences
SELECT name, state FROM ledger_datasets WHERE name = ANY ($1)

-- name: open
INSERT INTO arrears (dataset, state, loads) VALUES ($1, $2, $3)
ON CONFLICT (dataset) DO UPDATE SET error = NULL

-- name: is_open
SELECT EXISTS (SELECT FROM arrears WHERE dataset = $1 AND error IS NULL)

-- name: is_failed
SELECT EXISTS (SELECT FROM arrears WHERE dataset = $1 AND error IS NOT NULL)

-- name: absorbed
-- What the log has needs no sending.
WITH sent AS (
    DELETE FROM outbox USING unnest($3::text[], $4::bigint[]) AS logged (dataset, sequence)
    WHERE partition = $1 AND outbox.dataset = logged.dataset AND outbox.sequence <= logged.sequence
)
UPDATE partitions SET events_offset = $2, seen_at = NULL WHERE partition = $1

-- name: datasets
SELECT dataset FROM arrears WHERE $1 OR error IS NULL ORDER BY dataset

-- name: held
SELECT state, loads FROM arrears WHERE dataset = $1

-- name: hold
UPDATE arrears SET state = $2, loads = $3 WHERE dataset = $1

-- name: fail
UPDATE arrears SET error = $2 WHERE dataset = $1

-- name: close
DELETE FROM arrears WHERE dataset = $1
