-- name: field
-- One scan of the table: everything else follows from the count of each value.
WITH counted AS MATERIALIZED (
    SELECT {column} AS value, count(*) AS count FROM {table} WHERE {chosen} GROUP BY 1
), known AS MATERIALIZED (
    SELECT value, count, value::text AS text, {scale} AS scale FROM counted WHERE value IS NOT NULL
), finite AS (
    -- An adopted table can hold NaN and infinities.
    SELECT * FROM known WHERE abs(scale) < 'Infinity'
), range AS MATERIALIZED (
    -- Materialised, or on a table with no statistics it may be computed again for every value.
    SELECT min(scale) AS low, max(scale) AS high FROM finite
), bucketed AS (
    SELECT finite.*,
           CASE WHEN low = high THEN 1 ELSE least(width_bucket(scale, low, high, 10), 10) END AS bucket
    FROM finite, range
)
SELECT json_build_object(
    'nulls', (SELECT coalesce(sum(count), 0) FROM counted WHERE value IS NULL),
    'distinct', count(*),
    'min', (SELECT left(text, 200) FROM known ORDER BY value LIMIT 1),
    'max', (SELECT left(text, 200) FROM known ORDER BY value DESC LIMIT 1),
    'min_length', min(length(text)),
    'max_length', max(length(text)),
    'mean_length', round(sum(length(text) * count) / sum(count), 2),
    'commonest', (
        SELECT coalesce(json_agg(top), '[]') FROM (
            SELECT left(text, 200) AS value, count FROM known ORDER BY count DESC, known.value LIMIT 10
        ) AS top
    ),
    'histogram', (
        SELECT coalesce(json_agg(buckets ORDER BY bucket), '[]') FROM (
            SELECT bucket, min({bound})::text AS low, max({bound})::text AS high, sum(count) AS count
            FROM bucketed GROUP BY bucket
        ) AS buckets
    )
) FROM known
