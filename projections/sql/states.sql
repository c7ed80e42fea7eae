-- The ledger and the history keep their states in tables of one shape.

-- name: load
SELECT (SELECT state FROM {book}_datasets WHERE name = $1),
       (SELECT state FROM {book}_executions WHERE id = $2)

-- name: save_dataset
INSERT INTO {book}_datasets (name, version, state) VALUES ($1, $2, $3)
ON CONFLICT (name) DO UPDATE SET version = $2, state = $3

-- name: save_execution
INSERT INTO {book}_executions (id, dataset, idempotency_key, status, attempt, sha256, uploaded_at, state)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (id) DO UPDATE SET status = $4, attempt = $5, sha256 = $6, uploaded_at = $7, state = $8
