-- name: pages
SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::integer

-- name: keep_pages
INSERT INTO footprints (execution, first_page, last_page)
VALUES ($2, $3, pg_relation_size($1::text::regclass) / current_setting('block_size')::integer)

-- name: span
SELECT min(first_page), max(last_page) FROM footprints WHERE execution = ANY ($1) HAVING count(*) = cardinality($1)

-- name: take_pages
DELETE FROM footprints WHERE execution = ANY ($1) RETURNING first_page, last_page

-- name: images
SELECT execution, relation, rows FROM before_images WHERE dataset = $1 AND to_regclass(relation) IS NOT NULL

-- name: set_images
INSERT INTO before_images (dataset, execution, relation, rows) VALUES ($1, $2, $3, $4)
ON CONFLICT (dataset) DO UPDATE SET execution = $2, relation = $3, rows = $4

-- name: by_lookup
-- For a few rows of a large table. The planner would still scan all of it for a thousand keys.
SELECT set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true)
FROM pg_class WHERE oid = $1::text::regclass AND reltuples > greatest(1000, 20 * $2::bigint)

-- name: by_any_join
SET LOCAL enable_hashjoin TO DEFAULT;
SET LOCAL enable_mergejoin TO DEFAULT
