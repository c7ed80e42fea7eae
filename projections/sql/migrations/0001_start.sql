-- The Kafka log that this database belongs to. One row.
CREATE TABLE log_identity (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    cluster_id text NOT NULL,
    topic_prefix text NOT NULL
);

-- The ledger: what owners decide by. It is ahead of Kafka by the outbox.

CREATE TABLE partitions (
    partition integer PRIMARY KEY,
    -- Raised by each new owner, and checked by each deciding transaction.
    epoch bigint NOT NULL DEFAULT 0,
    -- The owning process. Null once it has let go in good order.
    owner text,
    seen_at timestamptz,
    -- Every command below this offset is answered.
    commands_offset bigint NOT NULL DEFAULT 0,
    -- Every event below this offset came from this ledger.
    events_offset bigint NOT NULL DEFAULT 0
);

-- States are json, and never looked into by SQL: they may hold a NUL, which jsonb and ->> refuse.
CREATE TABLE ledger_datasets (
    name text PRIMARY KEY,
    version integer NOT NULL,
    state json NOT NULL,
    -- The offset of the latest command that it answered.
    command_offset bigint NOT NULL DEFAULT -1
);

CREATE TABLE ledger_executions (
    id text PRIMARY KEY,
    dataset text NOT NULL,
    status text NOT NULL,
    attempt integer NOT NULL,
    sha256 text,
    idempotency_key text,
    uploaded_at timestamptz,
    state json NOT NULL
);
CREATE INDEX ledger_executions_running ON ledger_executions (dataset) WHERE status = 'running';

CREATE INDEX ledger_executions_content ON ledger_executions (dataset, sha256) WHERE status = 'loaded';
CREATE INDEX ledger_executions_key ON ledger_executions (dataset, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- Hashes of a sample of each named load's rows, to recognise a corrected copy of its file.
CREATE TABLE sketches (
    dataset text,
    load_number integer,
    execution text NOT NULL,
    filename text NOT NULL,
    sketch bytea NOT NULL,
    PRIMARY KEY (dataset, load_number)
);
CREATE INDEX sketches_by_name ON sketches (dataset, filename, load_number);

CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY,
    partition integer NOT NULL,
    dataset text NOT NULL,
    event bytea NOT NULL,
    PRIMARY KEY (partition, id)
);

-- The history: what clients are told. It is projected from Kafka alone.

CREATE TABLE history_positions (
    partition integer PRIMARY KEY,
    events_offset bigint NOT NULL DEFAULT 0,
    validations_offset bigint NOT NULL DEFAULT 0
);

CREATE TABLE history_datasets (
    name text COLLATE "C" PRIMARY KEY,
    version integer NOT NULL,
    state json NOT NULL
);

CREATE TABLE history_executions (
    LIKE ledger_executions,
    -- The order in which they appeared, which lists follow.
    place bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    PRIMARY KEY (id),
    UNIQUE (dataset, place)
);
CREATE INDEX history_executions_open ON history_executions (status) WHERE status IN ('running', 'waiting');

-- An attempt's latest batch result, less its rejects.
CREATE TABLE progress (
    execution text,
    attempt integer,
    batch integer NOT NULL,
    result json NOT NULL,
    PRIMARY KEY (execution, attempt)
);

CREATE VIEW executions AS
SELECT place, id, dataset, state, result FROM history_executions
LEFT JOIN progress ON execution = id AND progress.attempt = history_executions.attempt;

CREATE TABLE rejects (
    execution text COLLATE "C",
    attempt integer,
    "offset" bigint,
    line bigint NOT NULL,
    kind text NOT NULL,
    member text,
    truncated boolean NOT NULL,
    -- Each of its errors' field and code.
    fields text[] NOT NULL,
    codes text[] NOT NULL,
    reject json NOT NULL
);
CREATE INDEX rejects_in_file_order ON rejects (execution, attempt, "offset");

-- Each execution's events.
CREATE TABLE facts (
    execution text COLLATE "C",
    sequence bigint,
    event bytea NOT NULL,
    PRIMARY KEY (execution, sequence)
);

-- The answers to requests that start no execution.
CREATE TABLE answers (
    command text PRIMARY KEY,
    error json
);

-- Counters for /metrics. Each partition has its own rows, so that projectors never contend.
CREATE TABLE totals (
    partition integer,
    metric text,
    label text,
    value double precision NOT NULL,
    PRIMARY KEY (partition, metric, label)
);
