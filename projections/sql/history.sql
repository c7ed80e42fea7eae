-- name: dataset
SELECT state FROM history_datasets WHERE name = $1

-- name: datasets
SELECT name, state FROM history_datasets
WHERE name > $1 AND (state ->> 'version')::integer > 0
ORDER BY name LIMIT $2

-- name: execution
SELECT * FROM executions WHERE id = $1

-- name: executions
SELECT * FROM executions WHERE place < $1 ORDER BY place DESC LIMIT $2

-- name: executions_of
SELECT * FROM executions WHERE place < $1 AND dataset = $3 ORDER BY place DESC LIMIT $2

-- name: rejects
SELECT "offset", reject FROM rejects
WHERE execution = $1 AND attempt = $2 AND "offset" > $3
ORDER BY "offset" LIMIT $4

-- name: answer
SELECT error FROM answers WHERE command = $1

-- name: totals
SELECT metric, label, sum(value) FROM totals GROUP BY metric, label
UNION ALL SELECT 'running', '', count(*) FROM history_executions WHERE status = 'running'
UNION ALL SELECT 'outbox', '', count(*) FROM outbox

-- name: unowned_partitions
SELECT count(*) FROM partitions WHERE seen_at IS NULL OR seen_at < now() - interval '15 seconds'
