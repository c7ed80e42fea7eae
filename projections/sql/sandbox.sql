-- Run by Forebay's own login.

-- name: role_exists
SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = $1)

-- name: space
SELECT obj_description(oid, 'pg_namespace'), has_schema_privilege($2, oid, 'CREATE')
FROM pg_namespace WHERE nspname = $1

-- name: datasets
-- Those that some SQL names, and those that the login can read by now.
SELECT name, relation, granted FROM ledger_datasets
JOIN pg_class ON pg_class.oid = to_regclass(relation),
LATERAL (
    SELECT EXISTS (SELECT FROM aclexplode(relacl) JOIN pg_roles ON pg_roles.oid = grantee WHERE rolname = $1)
) AS acl (granted)
WHERE granted OR name = ANY ($2) OR relname = ANY ($2)

-- name: end_if_locking
-- Forebay's own work goes by advisory locks, which any login can take.
SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE pid = $1 AND usename = $2 AND locktype = 'advisory' LIMIT 1

-- name: end_session
SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity WHERE pid = $1 AND usename = $2

-- name: has_load_index
SELECT EXISTS (
    SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = $1::text::regclass AND attname = '_load'
)

-- name: bind
-- This and the rest are run in a user's session.
SELECT pg_catalog.set_config(name, value, true) FROM unnest($1::text[], $2::text[]) AS bound (name, value)

-- name: type_names
SELECT pg_catalog.format_type(kind, -1) FROM unnest($1::oid[]) WITH ORDINALITY AS asked (kind, place) ORDER BY place

-- name: receipt
SELECT pg_current_xact_id()::text::bigint, pg_postmaster_start_time()

-- name: fate
-- A number that this server has not reached yet would be an error.
SELECT CASE WHEN $1::text::xid8 < pg_current_xact_id() THEN pg_xact_status($1::text::xid8) END,
       pg_postmaster_start_time()

-- name: end_transaction
SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity WHERE backend_xid = $1::text::xid8::xid

-- name: end_orphans
SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity
WHERE usename = session_user AND starts_with(application_name, $1)
  AND application_name <> current_setting('application_name')

-- name: table_comment
SELECT coalesce(obj_description(found, 'pg_class'), '') FROM to_regclass($1) AS found WHERE found IS NOT NULL

-- name: locked_tables
SELECT relation::oid FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'

-- name: datasets_among
SELECT name FROM ledger_datasets WHERE to_regclass(relation)::oid = ANY ($1::oid[]) ORDER BY name
