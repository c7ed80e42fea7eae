-- name: dataset
SELECT state FROM history_datasets WHERE name = $1

-- name: datasets
SELECT name, state FROM history_datasets
WHERE name > $1 AND version > 0
ORDER BY name LIMIT $2

-- name: execution
SELECT * FROM executions WHERE id = $1

-- name: executions
SELECT (extract(epoch FROM started_at) * 1e6)::bigint || '.' || id, state, result FROM executions
WHERE {chosen} ORDER BY started_at DESC, id DESC LIMIT $1

-- name: rejects
SELECT "offset", reject FROM rejects
WHERE execution = $1 AND attempt = $2 AND "offset" > $3
  AND ($5::text IS NULL OR kind = $5) AND ($6::text IS NULL OR member = $6)
  AND (($7::text IS NULL AND $8::text IS NULL) OR EXISTS (
      SELECT FROM unnest(fields, codes) AS error (field, code)
      WHERE ($7 IS NULL OR field = $7) AND ($8 IS NULL OR code = $8)
  ))
ORDER BY "offset" LIMIT $4

-- name: causes
SELECT causes.*, reject FROM (
    SELECT kind, field, code, count(*), min("offset") AS first
    FROM rejects, unnest(fields, codes) AS error (field, code)
    WHERE execution = $1 AND attempt = $2 GROUP BY kind, field, code
) AS causes
JOIN rejects ON execution = $1 AND attempt = $2 AND "offset" = first
ORDER BY count DESC, first, field, code LIMIT 1000

-- name: any_truncated
SELECT EXISTS (SELECT FROM rejects WHERE execution = $1 AND attempt = $2 AND truncated)

-- name: facts
SELECT event FROM facts WHERE execution = $1 ORDER BY sequence

-- name: answer
SELECT error FROM answers WHERE command = $1

-- name: totals
SELECT metric, label, sum(value) FROM totals GROUP BY metric, label
UNION ALL SELECT status, '', count(*) FROM history_executions
WHERE status IN ('running', 'waiting') GROUP BY status
UNION ALL SELECT 'outbox', '', count(*) FROM outbox

-- name: unowned_partitions
SELECT count(*) FROM partitions WHERE seen_at IS NULL OR seen_at < now() - interval '15 seconds'
