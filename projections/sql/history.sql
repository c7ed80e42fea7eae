-- name: dataset
SELECT state FROM history_datasets WHERE name = $1

-- name: datasets
SELECT name, state FROM history_datasets
WHERE name > $1 AND version > 0 AND name LIKE ANY ($3) AND strpos(lower(name COLLATE "default"), lower($4)) > 0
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
-- As a join, or with a range that is open at one end, it would read the whole history.
NOT EXISTS (
    SELECT FROM history_executions AS later
    WHERE later.dataset = executions.dataset AND later.status IN ('loaded', 'duplicate')
      AND later.started_at > executions.started_at AND later.started_at < 'infinity'
      AND (later.upload = executions.upload OR later.filename = executions.filename)
    OFFSET 0
)

-- name: rejects
SELECT "offset", reject FROM rejects
WHERE execution = $1 AND attempt = $2 AND "offset" > $3 AND ($5::text IS NULL OR member = $5)
ORDER BY "offset" LIMIT $4

-- name: rejects_by_cause
-- Stretches do not overlap, so the nested loop keeps the file's order, and stops at the limit.
SELECT found.* FROM (
    SELECT DISTINCT start, stop FROM causes
    WHERE execution = $1 AND attempt = $2 AND stop > $3 AND ($6::text IS NULL OR kind = $6)
      AND ($7::text IS NULL OR field = $7) AND ($8::text IS NULL OR code = $8)
    ORDER BY start
) AS stretches, LATERAL (
    SELECT "offset", reject FROM rejects
    WHERE execution = $1 AND attempt = $2 AND "offset" BETWEEN greatest(start, $3 + 1) AND stop
      AND ($5::text IS NULL OR member = $5) AND ($6 IS NULL OR kind = $6)
      AND ($7 IS NULL OR $7 = ANY (fields)) AND ($8 IS NULL OR $8 = ANY (codes))
      AND ($7 IS NULL OR $8 IS NULL OR ($7, $8) IN (SELECT * FROM unnest(fields, codes)))
    ORDER BY "offset" LIMIT $4
) AS found LIMIT $4

-- name: causes
SELECT summed.*, reject FROM (
    SELECT kind, field, code, sum(count) AS count, min(first) AS first
    FROM causes WHERE execution = $1 AND attempt = $2 GROUP BY kind, field, code
) AS summed,
LATERAL (SELECT reject FROM rejects WHERE execution = $1 AND attempt = $2 AND "offset" = first LIMIT 1) AS example
ORDER BY count DESC, first, field, code LIMIT 1000

-- name: definitions
SELECT version, event FROM versions
WHERE subject = $1 AND type = 'forebay.dataset.defined' AND ($2::bigint IS NULL OR version < $2)
ORDER BY version DESC LIMIT $3

-- name: latest_loads
SELECT state FROM unnest($1::text[]) AS subject, LATERAL (
    SELECT state FROM history_executions
    WHERE dataset = subject AND kind = 'load' AND NOT hidden AND (dataset LIKE ANY ($2) OR sender = $3)
    ORDER BY started_at DESC LIMIT 1
) AS latest

-- name: activity
SELECT date_bin($2, started_at, $1), count(*),
       coalesce(sum(good) FILTER (WHERE status = 'loaded'), 0)::bigint,
       coalesce(sum(rejected) FILTER (WHERE status IN ('loaded', 'waiting', 'failed')), 0)::bigint
FROM history_executions
WHERE started_at >= $1 AND kind = 'load' AND NOT hidden AND ($3::text IS NULL OR dataset = $3)
  AND (dataset LIKE ANY ($4) OR (dataset LIKE ANY ($5) AND sender = $6))
GROUP BY 1 ORDER BY 1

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
