-- name: positions
SELECT events_offset, validations_offset FROM history_positions WHERE partition = $1

-- name: advance
-- Succeeds only from where this projector last stood, so two of them never both apply a record.
-- It marks as fencing.sql does. What a crash takes back is projected again, so it needs no wait for the disk.
UPDATE history_positions SET events_offset = $4, validations_offset = $5
WHERE partition = $1 AND events_offset = $2 AND validations_offset = $3
RETURNING true, pg_advisory_xact_lock_shared(tableoid::integer, partition),
          set_config('synchronous_commit', 'off', true)

-- name: save_progress
INSERT INTO progress (execution, attempt, batch, result) VALUES ($1, $2, $3, $4)
ON CONFLICT (execution, attempt) DO UPDATE SET batch = $3, result = $4

-- name: add_facts
INSERT INTO facts (execution, sequence, event) SELECT * FROM unnest($1::text[], $2::bigint[], $3::bytea[])

-- name: latest_batch
SELECT batch FROM progress WHERE execution = $1 AND attempt = $2

-- name: discard_earlier_attempts
WITH discarded AS (DELETE FROM progress WHERE execution = $1 AND attempt < $2),
     sums AS (DELETE FROM causes WHERE execution = $1 AND attempt < $2)
DELETE FROM rejects WHERE execution = $1 AND attempt < $2

-- name: erase
WITH chosen AS (SELECT id FROM history_executions WHERE id = ANY ($1) AND erasure IS NOT NULL),
     erased AS (DELETE FROM progress WHERE execution IN (TABLE chosen)),
     sums AS (DELETE FROM causes WHERE execution IN (TABLE chosen))
DELETE FROM rejects WHERE execution IN (TABLE chosen)

-- name: answer
INSERT INTO answers (command, error) VALUES ($1, $2) ON CONFLICT DO NOTHING

-- name: add_to_totals
INSERT INTO totals (partition, metric, label, value)
SELECT $1, * FROM unnest($2::text[], $3::text[], $4::float8[])
ON CONFLICT (partition, metric, label) DO UPDATE SET value = totals.value + excluded.value

-- name: notify
SELECT pg_notify($1, id) FROM unnest($2::text[]) AS id

-- name: keep_version
INSERT INTO versions (subject, type, version, event) VALUES ($1, $2, $3, $4)
