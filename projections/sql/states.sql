-- The ledger and the history keep their states in tables of one shape.

-- name: load
SELECT (SELECT state FROM {book}_datasets WHERE name = $1),
       (SELECT state FROM {book}_executions WHERE id = $2)

-- name: save_dataset
INSERT INTO {book}_datasets VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
ON CONFLICT (name) DO UPDATE SET
    version = $2, state = $3, last_loaded_at = $4, due_at = $5, late = $6, relation = $7,
    latest_load = $8, family = $9, has_schedules = $10, tick_at = $11, awaited = $12

-- name: save_execution
INSERT INTO {book}_executions VALUES (
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21,
    $22, $23, $24, $25
)
ON CONFLICT (id) DO UPDATE SET
    status = $9, attempt = $10, upload = $11, sha256 = $12, duplicate_of = $13, uploaded_at = $14,
    finished_at = $15, place = $16, resets = $17, good = $18, hidden = $19, erasure = $20, state = $21,
    rejected = $25
