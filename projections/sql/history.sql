-- name: dataset
SELECT state FROM history_datasets WHERE name = $1

-- name: datasets
SELECT name, state FROM history_datasets
WHERE name > $1 AND version > 0 AND name LIKE ANY ($3)
ORDER BY name LIMIT $2

-- name: execution
SELECT * FROM executions WHERE id = $1

-- name: executions
SELECT (extract(epoch FROM started_at) * 1e6)::bigint || '.' || id, state, result FROM executions
WHERE {{}} ORDER BY started_at DESC, id DESC LIMIT $1

-- name: is_seen
(
    (dataset LIKE ANY ({{}}) AND dataset NOT LIKE '%:%')
    OR (dataset LIKE ANY ({{}}) AND sender = {{}} AND kind = 'load')
    OR dataset LIKE ANY ({{}})
)

-- name: is_unresolved
NOT EXISTS (
    SELECT FROM history_executions AS later
    WHERE later.dataset = executions.dataset AND later.started_at > executions.started_at
      AND later.status IN ('loaded', 'duplicate')
      AND (later.upload = executions.upload OR later.filename = executions.filename)
)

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

-- name: latest_runs
SELECT state FROM unnest($1::text[]) AS subject, LATERAL (
    SELECT state FROM history_executions WHERE dataset = subject AND kind = 'run' AND NOT hidden
    ORDER BY started_at DESC LIMIT 1
) AS latest

-- name: step_results
SELECT result FROM progress WHERE execution = ANY ($1)

-- name: facts
SELECT event FROM facts WHERE execution = $1 ORDER BY sequence

-- name: answer
SELECT error FROM answers WHERE command = $1

-- name: open_uploads
SELECT count(*) FROM history_executions
WHERE status = 'running' AND sender = $1 AND kind = 'load' AND uploaded_at IS NULL
