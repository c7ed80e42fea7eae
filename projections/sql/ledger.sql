-- name: claim
-- By the clock, so that a restored backup never hands out an epoch for the second time.
UPDATE partitions
SET epoch = greatest(partitions.epoch + 1, (extract(epoch FROM now()) * 1e6)::bigint), owner = $2, seen_at = now()
FROM (SELECT owner FROM partitions WHERE partition = $1) AS former
WHERE partition = $1
RETURNING epoch, decisions, former.owner AS former_owner, commands_offset, events_offset

-- name: release
UPDATE partitions SET owner = NULL, seen_at = NULL WHERE partition = $1 AND epoch = $2

-- name: beat
UPDATE partitions SET seen_at = now(), commands_offset = greatest(commands_offset, $4)
WHERE partition = $1 AND epoch = $2 AND decisions >= $3 RETURNING true

-- name: check_epoch
-- Also locks the partition's row, which puts its outbox in commit order, and marks as fencing.sql does.
UPDATE partitions SET commands_offset = greatest(commands_offset, $4), decisions = decisions + 1
WHERE partition = $1 AND epoch = $2 AND decisions >= $3
RETURNING decisions, pg_advisory_xact_lock_shared(tableoid::integer, partition)

-- name: answered_offset
SELECT command_offset FROM ledger_datasets WHERE name = $1

-- name: mark_answered
UPDATE ledger_datasets SET command_offset = greatest(command_offset, $2) WHERE name = $1

-- name: add_to_outbox
INSERT INTO outbox (partition, dataset, sequence, event)
SELECT $1, $2, $3 + place, event FROM unnest($4::bytea[]) WITH ORDINALITY AS new (event, place) ORDER BY place

-- name: outbox
-- Whole decisions only.
SELECT id, decision, dataset, event FROM outbox
WHERE partition = $1
  AND decision IN (SELECT decision FROM outbox WHERE partition = $1 ORDER BY id LIMIT $4)
  AND EXISTS (SELECT FROM partitions WHERE partition = $1 AND epoch = $2 AND decisions >= $3)
ORDER BY id

-- name: keep_definition
INSERT INTO definitions (dataset, version, definition) VALUES ($1, $2, $3)

-- name: keep_part
INSERT INTO parts (upload, part, first_chunk) VALUES ($1, $2, $3)

-- name: parts
SELECT first_chunk, part FROM parts WHERE upload = $1 AND first_chunk >= $2 ORDER BY first_chunk

-- name: overdue
SELECT name FROM ledger_datasets WHERE due_at <= $1 AND NOT late

-- name: forget_sketch
DELETE FROM sketches WHERE dataset = $1 AND execution = $2

-- name: outset
SELECT validations_offset,
       (SELECT coalesce(max(attempt), 0) FROM progress WHERE execution = $3),
       (SELECT error FROM arrears WHERE dataset = $2)
FROM history_positions WHERE partition = $1

-- name: relayed
WITH sent AS (DELETE FROM outbox WHERE partition = $1 AND id = ANY ($4) AND decision = ANY ($6))
UPDATE partitions SET events_offset = greatest(events_offset, $5)
WHERE partition = $1 AND epoch = $2 AND decisions >= $3

-- name: running
SELECT state FROM ledger_executions WHERE status = 'running'

-- name: earlier_like
-- The first to use its idempotency key, then the latest loads of the same bytes.
(SELECT state FROM ledger_executions
 WHERE dataset = $1 AND idempotency_key = $3 AND (uploaded_at, id) < ($4, $5)
 ORDER BY uploaded_at LIMIT 1)
UNION ALL
(SELECT state FROM ledger_executions WHERE dataset = $1 AND sha256 = $2 AND status = 'loaded'
 ORDER BY uploaded_at DESC LIMIT 20)

-- name: sketches_of_namesakes
SELECT execution, sketch FROM sketches JOIN ledger_executions ON id = execution
WHERE sketches.dataset = $1 AND sketches.filename = $2 AND sender = $4
  AND load_number >= $3 AND status = 'loaded'
ORDER BY load_number DESC LIMIT 50

-- name: keep_sketch
INSERT INTO sketches (dataset, load_number, execution, filename, sketch) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (dataset, load_number) DO UPDATE SET execution = $3, filename = $4, sketch = $5
