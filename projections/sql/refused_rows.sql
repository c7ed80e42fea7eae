-- name: prepare
CREATE TEMP TABLE refused (line bigint, state text, rule text, field text, message text) ON COMMIT DROP;
CREATE INDEX ON {staged} (_line);
ANALYZE {staged} (_line);
SET LOCAL enable_seqscan = off;
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_mergejoin = off

-- name: search
-- Writes the staged rows a few hundred at a time, and one by one where that fails.
#variable_conflict use_variable
DECLARE
    _part record;
    _first bigint;
    _last bigint;
    _found bigint := 0;
    _rule text;
    _field text;
BEGIN
    FOR _part IN
        SELECT array_agg(n._line ORDER BY n._line) AS lines
        FROM (SELECT s._line, row_number() OVER (ORDER BY s._line) AS place FROM {staged} AS s) AS n
        GROUP BY n.place / 200 ORDER BY n.place / 200
    LOOP
        BEGIN
            _first := _part.lines[1];
            _last := _part.lines[cardinality(_part.lines)];
            {write};
        EXCEPTION WHEN {row_errors} THEN
            FOREACH _first IN ARRAY _part.lines LOOP
                BEGIN
                    _last := _first;
                    {write};
                EXCEPTION WHEN {row_errors} THEN
                    GET STACKED DIAGNOSTICS _rule = CONSTRAINT_NAME, _field = COLUMN_NAME;
                    INSERT INTO pg_temp.refused VALUES (_first, SQLSTATE, _rule, _field, SQLERRM);
                    _found := _found + 1;
                END;
            END LOOP;
        END;
        EXIT WHEN _found > {limit};
    END LOOP;
END

-- name: causes
-- Messages that differ only in their numbers or quoted values are one cause.
SELECT array_agg(line), state, rule, field, min(message) FROM pg_temp.refused
GROUP BY state, rule, field, regexp_replace(message, '\d+|"[^"]*"', '', 'g')
