-- name: lock_migrations
SELECT pg_advisory_xact_lock(hashtext('forebay.migrations'))

-- name: schema_exists
SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)

-- name: create_migrations
CREATE TABLE IF NOT EXISTS migrations (
    number integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
)

-- name: latest_migration
SELECT coalesce(max(number), 0) FROM migrations

-- name: record_migration
INSERT INTO migrations (number) VALUES ($1)

-- name: fence_workers
-- Each must claim its partitions again, and an old one then finds the database too new.
UPDATE partitions SET epoch = epoch + 1

-- name: bind_to_log
INSERT INTO log_identity (cluster_id, topic_prefix) VALUES ($1, $2)
ON CONFLICT (only_row) DO UPDATE SET only_row = true
RETURNING cluster_id, topic_prefix

-- name: add_partitions
-- ON CONFLICT would wait for a frozen worker that has updated one of these rows.
WITH numbers AS (SELECT generate_series(0, $1 - 1)),
     ledger AS (INSERT INTO partitions (partition) TABLE numbers EXCEPT SELECT partition FROM partitions)
INSERT INTO history_positions (partition) TABLE numbers EXCEPT SELECT partition FROM history_positions

-- name: for_reading
SET LOCAL work_mem = '64MB';
SET LOCAL timezone = 'UTC';
SET LOCAL datestyle = 'ISO';
SET LOCAL intervalstyle = 'iso_8601'
