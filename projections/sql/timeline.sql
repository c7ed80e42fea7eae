-- name: live
SELECT state FROM ledger_executions WHERE dataset = $1 AND place >= $2 AND place < $3 ORDER BY place

-- name: base_below
SELECT coalesce(max(place), 0) FROM ledger_executions WHERE dataset = $1 AND place < $2 AND resets

-- name: any_between
SELECT (SELECT max(place) FROM ledger_executions WHERE dataset = $1 AND place >= $2 AND place < $3) IS NOT NULL

-- name: standing
SELECT base_load, drop_load, (
    SELECT max(place) FROM ledger_executions WHERE dataset = $1 AND place > drop_load AND good > 0
) IS NOT NULL
FROM (
    SELECT coalesce(max(place), 0) AS base_load, coalesce(max(place) FILTER (WHERE kind = 'drop'), 0) AS drop_load
    FROM ledger_executions WHERE dataset = $1 AND place IS NOT NULL AND resets
) AS resets

-- name: named
SELECT state FROM ledger_executions WHERE dataset = $1 AND id = ANY ($2) ORDER BY started_at

-- name: with_upload
SELECT state FROM ledger_executions WHERE upload = $1 ORDER BY started_at

-- name: with_copies
-- Also the uploads that only repeated it, and were not loaded by a rerun.
SELECT state FROM ledger_executions WHERE upload = ANY ($1::text || ARRAY(
    SELECT upload FROM ledger_executions
    WHERE upload IN (
        SELECT copy.upload FROM ledger_executions AS original
        JOIN ledger_executions AS copy ON copy.duplicate_of = original.id WHERE original.upload = $1
    )
    GROUP BY upload HAVING bool_and(status = 'duplicate')
))

-- name: definition
SELECT definition FROM definitions WHERE dataset = $1 AND version = $2

-- name: expired
-- An upload goes once none of its executions is open, needed by the table, or recent.
WITH unneeded AS (
    SELECT upload FROM ledger_executions AS e
    WHERE upload IS NOT NULL AND erasure IS NULL AND ($1::text IS NULL OR dataset = $1)
      AND (sha256 IS NULL OR $2::timestamptz IS NOT NULL)
    GROUP BY dataset, upload
    HAVING bool_and(status NOT IN ('running', 'waiting'))
       AND max(finished_at) < CASE WHEN count(sha256) > 0 THEN $2::timestamptz ELSE $3::timestamptz END
       AND coalesce(max(place), -1) < (
           SELECT coalesce(max(place), 0) FROM ledger_executions WHERE dataset = e.dataset AND place IS NOT NULL AND resets
       )
)
SELECT state FROM ledger_executions JOIN unneeded USING (upload)

-- name: erasing
-- Only once Kafka has the event. Otherwise a replay could need the bytes that are about to go.
SELECT state FROM ledger_executions AS e
WHERE erasure = 'pending' AND NOT EXISTS (SELECT FROM outbox WHERE dataset = e.dataset)

-- name: any_erasing
SELECT EXISTS (SELECT FROM ledger_executions WHERE erasure = 'pending')
