-- Statements on the table `t` and the staged rows `s`. `among` narrows the staged rows.

-- name: insert
INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {staged} AS s
WHERE {among} AND {is_new} ORDER BY _load, _line

-- name: update
UPDATE {table} AS t SET {assignments} FROM {staged} AS s WHERE {among} AND {same_key} AND {differs}

-- name: keep_images
-- Of a new row only the key is kept, with no origin.
WITH kept AS (
    INSERT INTO {images} ({image_columns}) SELECT {image_values}
    FROM {staged} AS s LEFT JOIN {table} AS t ON {same_key} WHERE t._load IS NULL OR {differs}
    RETURNING _load
)
SELECT count(*) - count(_load), count(_load), count(*) FILTER (WHERE _load = 0) FROM kept

-- name: avoid_nested_loops
-- A table that is thought tiny would be scanned again for each staged row, even while it grows.
SELECT set_config('enable_nestloop', 'off', true) FROM pg_class
WHERE oid = $1::text::regclass AND reltuples < 1000

-- name: adopt_unchanged
UPDATE {table} AS t SET _load = s._load, _line = s._line FROM {staged} AS s
WHERE {same_key} AND t._load <> s._load

-- name: delete_absent
DELETE FROM {table} AS t WHERE {scope} AND NOT EXISTS (SELECT FROM {staged} AS s WHERE {same_key})

-- name: delete_matched
DELETE FROM {table} AS t USING {staged} AS s WHERE {same_key}

-- name: delete_doubles
DELETE FROM {table} AS t USING (SELECT {key}, min(ctid) AS kept FROM {table} GROUP BY {key} HAVING count(*) > 1) AS s
WHERE {same_key} AND t.ctid <> s.kept

-- name: differences
-- Rows that only the table has, that differ, and that only the staged rows have.
SELECT (SELECT count(*) FROM {table} AS t WHERE {scope}) - count(*) FILTER (WHERE matches > 0),
       count(*) FILTER (WHERE matches > 0 AND equal = 0),
       count(*) FILTER (WHERE matches = 0)
FROM (
    SELECT count(t._load) AS matches, count(t._load) FILTER (WHERE NOT {differs}) AS equal
    FROM {staged} AS s LEFT JOIN {table} AS t ON {same_key} GROUP BY s.ctid
) AS compared

-- name: may_drop_rows
SELECT relhasrules OR relrowsecurity
       OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
FROM pg_class AS c WHERE oid = $1::text::regclass

-- name: may_repeat
-- Most files repeat no key, and sorting hashes shows that in half the time of grouping keys.
SELECT count(*) > count(DISTINCT hash_record_extended(ROW({key}), 0)) FROM {staged}

-- name: drop_superseded
DELETE FROM {staged} AS s
USING (SELECT {key}, max(_line) AS _line FROM {staged} GROUP BY {key} HAVING count(*) > 1) AS t
WHERE {same_key} AND s._line < t._line

-- name: repeated_lines
SELECT array_agg(s._line) FROM {staged} AS s
JOIN (SELECT {key}, min(ARRAY[_load, _line]) AS first FROM {staged} GROUP BY {key} HAVING count(*) > 1) AS t
  ON {equal_keys} AND ARRAY[s._load, s._line] > t.first

-- name: new_lines
SELECT array_agg(_line) FROM {staged} AS s WHERE {is_new}
