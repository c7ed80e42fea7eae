-- The ledger and the history keep their states in tables of one shape.

-- name: named
SELECT state FROM {book}_datasets WHERE name = ANY ($1)

-- name: of_family
SELECT state FROM {book}_datasets WHERE family = ANY ($1) ORDER BY name

-- name: scheduled
SELECT state FROM {book}_datasets WHERE has_schedules ORDER BY name

-- name: made_by
WITH RECURSIVE made AS (
    SELECT id, started_at, state FROM {book}_executions WHERE job = $1
    UNION ALL
    SELECT e.id, e.started_at, e.state FROM made JOIN {book}_executions AS e ON e.job = made.id
)
SELECT state FROM made ORDER BY started_at

-- name: version
SELECT event FROM versions WHERE subject = $1 AND type = 'forebay.recipe.saved' AND version = $2

-- name: keyed
SELECT state FROM {book}_executions
WHERE dataset = $1 AND idempotency_key = $2 AND uploaded_at IS NOT NULL ORDER BY uploaded_at, id LIMIT 1

-- name: open_results
SELECT state FROM {book}_executions
WHERE dataset = $1 AND status IN ('running', 'waiting') AND kind = 'load' AND job IS NOT NULL

-- name: latest_live
SELECT state FROM {book}_executions WHERE dataset = $1 AND place IS NOT NULL AND kind = 'load'
ORDER BY place DESC LIMIT 1

-- name: pulled
SELECT id, filename, stamp, sha256, status, job, CASE WHEN status = 'terminated' THEN state END
FROM {book}_executions WHERE dataset = $1 AND source IS NOT NULL AND sha256 IS NOT NULL ORDER BY started_at

-- name: withdrawn
SELECT DISTINCT ON (sha256) state FROM {book}_executions AS e
WHERE dataset = $1 AND kind = 'load' AND sha256 IS NOT NULL AND (erasure IS NOT NULL OR status = 'rolled_back')
  AND (erasure IS NOT NULL OR NOT EXISTS (
      SELECT FROM {book}_executions WHERE dataset = $1 AND sha256 = e.sha256 AND status = 'loaded'
  ))

-- name: live_with_bytes
SELECT state FROM {book}_executions WHERE dataset = $1 AND sha256 = $2 AND status = 'loaded' AND kind = 'load'
ORDER BY filename = $3 DESC NULLS LAST, place DESC LIMIT 1

-- name: due
SELECT name FROM {book}_datasets AS stage
WHERE (tick_at IS NOT NULL OR awaited IS NOT NULL) AND (tick_at <= $1 OR EXISTS (
    SELECT FROM jsonb_each_text(awaited) JOIN {book}_datasets AS input ON input.name = key
    WHERE input.latest_load IS DISTINCT FROM value AND input.latest_load IS NOT NULL
))

-- name: running_among
SELECT EXISTS (SELECT FROM {book}_executions WHERE id = ANY ($1) AND status = 'running')

-- name: lock_graph
SELECT pg_advisory_xact_lock('versions'::regclass::oid::bigint)
