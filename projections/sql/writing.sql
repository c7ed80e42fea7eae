-- name: columns
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped

-- name: references
-- The foreign keys of other tables that point at this one.
SELECT conrelid::regclass::text AS table,
       (SELECT array_agg(attname::text ORDER BY place)
        FROM unnest(conkey) WITH ORDINALITY AS key (number, place)
        JOIN pg_attribute ON attrelid = conrelid AND attnum = number) AS columns,
       (SELECT array_agg(attname::text ORDER BY place)
        FROM unnest(confkey) WITH ORDINALITY AS key (number, place)
        JOIN pg_attribute ON attrelid = confrelid AND attnum = number) AS referenced
FROM pg_constraint
WHERE contype = 'f' AND confrelid = $1::text::regclass AND conrelid <> confrelid
ORDER BY oid

-- name: unique_keys
SELECT (SELECT array_agg(attname::text) FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY ((indkey::smallint[])[0:indnkeyatts - 1]))
FROM pg_index
WHERE indrelid = $1::text::regclass AND indisunique AND indpred IS NULL AND indexprs IS NULL
ORDER BY indisprimary DESC, indexrelid

-- name: constraint
-- A unique index that was made by itself has no row in pg_constraint.
SELECT ARRAY(
           SELECT attname::text FROM unnest(numbers) WITH ORDINALITY AS key (number, place)
           JOIN pg_attribute ON attrelid = $1::text::regclass AND attnum = number ORDER BY place
       ),
       nullif(referenced, 0)::regclass::text
FROM (
    SELECT conkey AS numbers, confrelid AS referenced FROM pg_constraint
    WHERE conrelid = $1::text::regclass AND conname = $2
    UNION ALL
    SELECT indkey::smallint[], 0 FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
    WHERE indrelid = $1::text::regclass AND relname = $2
) AS found LIMIT 1

-- name: defaults
SELECT attname, coalesce(
    pg_get_expr(adbin, adrelid),
    format('nextval(%L)', pg_get_serial_sequence($1::text, attname))
)
FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
WHERE attrelid = $1::text::regclass AND (atthasdef OR attidentity <> '')

-- name: for_the_log
SET LOCAL datestyle = 'ISO';
SET LOCAL intervalstyle = 'iso_8601';
SET LOCAL extra_float_digits = 1

-- name: has_constraint
SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = to_regclass($1) AND conname = $2)
