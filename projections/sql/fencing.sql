-- name: mark
-- Shared, so it never makes anything wait. `check_epoch` and `advance` take it too, to spare a round trip.
SELECT pg_advisory_xact_lock_shared('partitions'::regclass::oid::integer, $1)

-- name: end_marked
SELECT pg_terminate_backend(pid, 5000) FROM pg_locks
WHERE locktype = 'advisory' AND objsubid = 2
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND classid = $1::text::regclass::oid AND objid = $2::integer::oid
