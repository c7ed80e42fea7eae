-- The ledger and the history keep their states in tables of one shape.

-- name: load
SELECT (SELECT state FROM {book}_datasets WHERE name = $1),
       (SELECT state FROM {book}_executions WHERE id = $2)

-- name: save_dataset
INSERT INTO {book}_datasets (name, state) VALUES ($1, $2)
ON CONFLICT (name) DO UPDATE SET state = excluded.state

-- name: save_execution
INSERT INTO {book}_executions (id, dataset, status, state) VALUES ($1, $2, $3, $4)
ON CONFLICT (id) DO UPDATE SET status = excluded.status, state = excluded.state
