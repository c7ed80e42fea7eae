-- name: totals
SELECT metric, label, sum(value) FROM totals GROUP BY metric, label
UNION ALL SELECT status, '', count(*) FROM history_executions
WHERE status IN ('running', 'waiting') GROUP BY status
UNION ALL SELECT 'last_load', '', coalesce(extract(epoch FROM max(last_loaded_at)), 0) FROM history_datasets
UNION ALL SELECT 'late', '', count(*) FROM history_datasets WHERE late
UNION ALL SELECT 'behind_log', '', count(*) FROM arrears

-- name: health
SELECT (SELECT count(*) FROM partitions WHERE seen_at IS NULL OR seen_at < now() - interval '15 seconds'),
       count(*),
       coalesce(extract(epoch FROM clock_timestamp() - min(decided_at)), 0)::float8,
       (SELECT count(*) FROM ledger_executions WHERE erasure = 'pending')
FROM outbox

-- name: positions
SELECT sum(commands_offset), sum(history.events_offset), sum(validations_offset)
FROM partitions JOIN history_positions AS history USING (partition)

-- name: datasets
-- Those that need a person come first, as there is a limit.
SELECT name, last_loaded_at, due_at, late, coalesce(waiting, 0) AS waiting FROM history_datasets
LEFT JOIN (
    SELECT dataset AS name, count(*) AS waiting FROM history_executions WHERE status = 'waiting' GROUP BY 1
) AS held USING (name)
WHERE version > 0 AND name LIKE ANY ($1)
ORDER BY late DESC, waiting DESC, due_at NULLS LAST, last_loaded_at DESC NULLS LAST LIMIT $2

-- name: arrears
SELECT dataset, error FROM arrears WHERE error IS NOT NULL AND dataset LIKE ANY ($1)
