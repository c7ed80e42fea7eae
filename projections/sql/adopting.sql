-- name: find
SELECT relkind = 'r' AND NOT relhassubclass AND relpersistence <> 't' FROM pg_class WHERE oid = to_regclass($1)

-- name: taken
SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1::text::regclass AND attname IN ('_load', '_line'))

-- name: columns
SELECT attname AS name,
       coalesce(nullif(typbasetype, 0), atttypid)::regtype::text AS base,
       attnotnull AS required,
       attgenerated <> '' AS generated,
       attidentity = 'a' AS fixed,
       atthasdef OR attidentity <> '' AS defaulted,
       concat_ws(
           ' ', quote_ident(attname), format_type(atttypid, atttypmod),
           CASE WHEN attcollation <> typcollation THEN 'COLLATE ' || attcollation::regcollation END,
           CASE WHEN attnotnull THEN 'NOT NULL' END,
           CASE
               WHEN attgenerated <> '' THEN format('GENERATED ALWAYS AS (%s) STORED', pg_get_expr(adbin, adrelid))
               WHEN attidentity <> '' THEN (
                   SELECT format(
                       'GENERATED %s AS IDENTITY (START %s INCREMENT %s MINVALUE %s MAXVALUE %s)',
                       CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END,
                       seqstart, seqincrement, seqmin, seqmax
                   )
                   FROM pg_sequence WHERE seqrelid = pg_get_serial_sequence($1::text, attname)::regclass
               )
               ELSE 'DEFAULT ' || pg_get_expr(adbin, adrelid)
           END
       ) AS definition
FROM pg_attribute
JOIN pg_type ON pg_type.oid = atttypid
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
ORDER BY attnum

-- name: primary_key
SELECT format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), ARRAY(
    SELECT attname::text FROM unnest(conkey) WITH ORDINALITY AS key (number, place)
    JOIN pg_attribute ON attrelid = conrelid AND attnum = number ORDER BY place
)
FROM pg_constraint WHERE conrelid = $1::text::regclass AND contype = 'p'

-- name: constraints
(SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', $1::text, conname, pg_get_constraintdef(oid))
 FROM pg_constraint WHERE conrelid = $1::text::regclass AND contype IN ('c', 'u', 'x', 'f') ORDER BY contype DESC, oid)
UNION ALL
(SELECT pg_get_indexdef(indexrelid) FROM pg_index
 WHERE indrelid = $1::text::regclass AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND conrelid = indrelid)
 ORDER BY indexrelid)
UNION ALL
SELECT format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', $1::text) FROM pg_class
WHERE oid = $1::text::regclass AND relrowsecurity
UNION ALL
SELECT format('ALTER SEQUENCE %s OWNED BY %s.%I', pg_get_serial_sequence($1::text, attname), $1::text, attname)
FROM pg_attribute
WHERE attrelid = $1::text::regclass AND atthasdef AND pg_get_serial_sequence($1::text, attname) IS NOT NULL

-- name: prelude
-- The enumerations and sequences that its columns need.
SELECT format('CREATE TYPE %s AS ENUM (%s)', enumtypid::regtype, string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder))
FROM pg_enum WHERE enumtypid IN (
    SELECT unnest(ARRAY[pg_type.oid, typelem]) FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = $1::text::regclass AND NOT attisdropped
)
GROUP BY enumtypid
UNION ALL
SELECT DISTINCT format(
    'CREATE SEQUENCE %s AS %s START %s INCREMENT %s MINVALUE %s MAXVALUE %s',
    seqrelid::regclass, seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax
)
FROM pg_attrdef
JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = pg_attrdef.oid AND refclassid = 'pg_class'::regclass
JOIN pg_sequence ON seqrelid = refobjid
WHERE adrelid = $1::text::regclass

-- name: lacks_identity
SELECT relreplident = 'd' FROM pg_class WHERE oid = $1::text::regclass

-- name: sequences
-- Those that feed a column of numbers, and whether each rises.
SELECT attname, seqrelid::regclass::text, seqincrement > 0
FROM pg_attribute
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
LEFT JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = pg_attrdef.oid
    AND refclassid = 'pg_class'::regclass AND refobjid <> attrelid
JOIN pg_sequence ON seqrelid = CASE
    WHEN attidentity <> '' THEN pg_get_serial_sequence($1::text, attname)::regclass::oid ELSE refobjid
END
WHERE attrelid = $1::text::regclass AND atttypid IN (20, 21, 23)
