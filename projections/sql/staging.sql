-- Statements on the table `t` and the staged rows `s`. {among} narrows the staged rows.

-- name: insert
INSERT INTO {table} ({columns}) SELECT {columns} FROM pg_temp.staged AS s
WHERE {among} AND {is_new} ORDER BY _line

-- name: update
-- *<> compares stored bytes, so that 1.5 differs from 1.50, and null does not differ from null.
UPDATE {table} AS t SET {assignments} FROM pg_temp.staged AS s
WHERE {among} AND {same_key} AND ROW({old_values})::record *<> ROW({new_values})::record

-- name: count_unchanged
SELECT count(*) FROM {table} AS t JOIN pg_temp.staged AS s ON {same_key}
WHERE ROW({old_values})::record *= ROW({new_values})::record

-- name: may_drop_rows
SELECT relhasrules OR relrowsecurity
       OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
FROM pg_class AS c WHERE oid = $1::text::regclass

-- name: avoid_nested_loops
-- A table that is thought tiny would be scanned again for each staged row, even while it grows.
SELECT set_config('enable_nestloop', 'off', true) FROM pg_class
WHERE oid = $1::text::regclass AND reltuples < 1000

-- name: adopt_unchanged
UPDATE {table} AS t SET _load = s._load, _line = s._line FROM pg_temp.staged AS s
WHERE {same_key} AND t._load <> s._load

-- name: delete_absent
DELETE FROM {table} AS t WHERE NOT EXISTS (SELECT FROM pg_temp.staged AS s WHERE {same_key})

-- name: may_repeat
-- Most files repeat no key, and sorting hashes shows that in half the time of grouping keys.
SELECT count(*) > count(DISTINCT hash_record_extended(ROW({key}), 0)) FROM pg_temp.staged

-- name: drop_superseded
DELETE FROM pg_temp.staged AS s
USING (SELECT {key}, max(_line) AS _line FROM pg_temp.staged GROUP BY {key} HAVING count(*) > 1) AS t
WHERE {same_key} AND s._line < t._line

-- name: repeated_lines
SELECT array_agg(s._line) FROM pg_temp.staged AS s
JOIN (SELECT {key}, min(_line) AS _line FROM pg_temp.staged GROUP BY {key} HAVING count(*) > 1) AS t
  ON {same_key} AND s._line > t._line

-- name: new_lines
SELECT array_agg(_line) FROM pg_temp.staged AS s WHERE {is_new}
