-- Every text in an index has the collation "C". A join of two collations cannot use the other's index.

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
    -- Counts decisions. An owner that finds it lower than it left it is on a restored backup.
    decisions bigint NOT NULL DEFAULT 0,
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
    name text COLLATE "C" PRIMARY KEY,
    -- Of its definition, or 0 while it has none.
    version integer NOT NULL,
    state json NOT NULL,
    last_loaded_at timestamptz,
    due_at timestamptz,
    late boolean NOT NULL,
    -- Its table, while it has one.
    relation text,
    latest_load text COLLATE "C",
    -- Of its recipe.
    family text,
    has_schedules boolean NOT NULL,
    tick_at timestamptz,
    awaited jsonb
);
CREATE TABLE history_datasets (LIKE ledger_datasets, PRIMARY KEY (name));
-- The offset of the latest command that it answered.
ALTER TABLE ledger_datasets ADD command_offset bigint NOT NULL DEFAULT -1;
CREATE INDEX ledger_datasets_due ON ledger_datasets (due_at) WHERE due_at IS NOT NULL AND NOT late;
CREATE INDEX ledger_datasets_triggers ON ledger_datasets (name) WHERE tick_at IS NOT NULL OR awaited IS NOT NULL;

-- Which request's chunks count in a resumable upload, from each chunk number on.
CREATE TABLE parts (
    upload text COLLATE "C",
    first_chunk integer,
    part text NOT NULL,
    PRIMARY KEY (upload, first_chunk)
);

CREATE TABLE definitions (
    dataset text COLLATE "C",
    version integer,
    definition json NOT NULL,
    PRIMARY KEY (dataset, version)
);

CREATE TABLE ledger_executions (
    id text COLLATE "C" PRIMARY KEY,
    dataset text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    filename text,
    sender text NOT NULL,
    process_id text COLLATE "C",
    idempotency_key text COLLATE "C",
    started_at timestamptz NOT NULL,
    status text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    upload text COLLATE "C",
    sha256 text COLLATE "C",
    duplicate_of text COLLATE "C",
    uploaded_at timestamptz,
    finished_at timestamptz,
    -- Its load number while it is live.
    place integer,
    resets boolean NOT NULL,
    good bigint NOT NULL,
    hidden boolean NOT NULL,
    erasure text,
    state json NOT NULL,
    -- The run that started it.
    job text COLLATE "C",
    source text,
    stamp text,
    rejected bigint NOT NULL
);
CREATE INDEX ledger_executions_order ON ledger_executions (dataset, place) WHERE place IS NOT NULL;
CREATE INDEX ledger_executions_resets ON ledger_executions (dataset, place) WHERE place IS NOT NULL AND resets;
CREATE INDEX ledger_executions_upload ON ledger_executions (upload);
CREATE INDEX ledger_executions_copies ON ledger_executions (duplicate_of) WHERE duplicate_of IS NOT NULL;
CREATE INDEX ledger_executions_erasing ON ledger_executions (dataset) WHERE erasure = 'pending';
CREATE INDEX ledger_executions_open ON ledger_executions (dataset) WHERE status IN ('running', 'waiting');
CREATE INDEX ledger_executions_of_job ON ledger_executions (job) WHERE job IS NOT NULL;
CREATE INDEX ledger_executions_pulled ON ledger_executions (dataset) WHERE source IS NOT NULL;
CREATE INDEX ledger_executions_withdrawn ON ledger_executions (dataset) WHERE erasure IS NOT NULL OR status = 'rolled_back';
CREATE INDEX ledger_executions_content ON ledger_executions (dataset, sha256) WHERE status = 'loaded';
CREATE INDEX ledger_executions_key ON ledger_executions (dataset, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- Hashes of a sample of each named load's rows, to recognise a corrected copy of its file.
CREATE TABLE sketches (
    dataset text COLLATE "C",
    load_number integer,
    execution text COLLATE "C" NOT NULL,
    filename text COLLATE "C" NOT NULL,
    sketch bytea NOT NULL,
    PRIMARY KEY (dataset, load_number)
);
CREATE INDEX sketches_by_name ON sketches (dataset, filename, load_number);

-- The pages that a load added to its table, where a rollback looks for its rows first.
CREATE TABLE footprints (
    execution text COLLATE "C" PRIMARY KEY,
    first_page bigint NOT NULL,
    last_page bigint NOT NULL
);

-- Names the table that holds each dataset's rows as they were before its latest upsert.
CREATE TABLE before_images (
    dataset text COLLATE "C" PRIMARY KEY,
    execution text COLLATE "C",
    relation text NOT NULL,
    rows bigint NOT NULL
);

-- Datasets whose tables a replay has still to bring up to the ledger, and what each table holds.
CREATE TABLE arrears (
    dataset text COLLATE "C" PRIMARY KEY,
    state json NOT NULL,
    loads text[] NOT NULL,
    error json
);

CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY,
    partition integer NOT NULL,
    dataset text COLLATE "C" NOT NULL,
    sequence bigint NOT NULL,
    event bytea NOT NULL,
    decided_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    decision text NOT NULL DEFAULT pg_current_xact_id()::text,
    PRIMARY KEY (partition, id)
);

-- The history: what clients are told. It is projected from Kafka alone.

CREATE TABLE history_positions (
    partition integer PRIMARY KEY,
    events_offset bigint NOT NULL DEFAULT 0,
    validations_offset bigint NOT NULL DEFAULT 0
);

-- The events that gave a subject a new definition or a new recipe.
CREATE TABLE versions (
    subject text COLLATE "C",
    type text COLLATE "C",
    version integer,
    event bytea NOT NULL,
    PRIMARY KEY (subject, type, version)
);

CREATE TABLE history_executions (LIKE ledger_executions, PRIMARY KEY (id));
CREATE INDEX history_executions_by_time ON history_executions (started_at, id);
CREATE INDEX history_executions_by_dataset ON history_executions (dataset, started_at, id);
CREATE INDEX history_executions_by_process ON history_executions (process_id) WHERE process_id IS NOT NULL;
CREATE INDEX history_executions_of_job ON history_executions (job) WHERE job IS NOT NULL;
CREATE INDEX history_executions_runs ON history_executions (dataset, started_at, id) WHERE kind = 'run';
CREATE INDEX history_executions_failed ON history_executions (started_at) WHERE status = 'failed';
CREATE INDEX history_executions_open ON history_executions (status) WHERE status IN ('running', 'waiting');

-- An attempt's latest batch result, less its rejects.
CREATE TABLE progress (
    execution text COLLATE "C",
    attempt integer,
    batch integer NOT NULL,
    result json NOT NULL,
    PRIMARY KEY (execution, attempt)
);

CREATE VIEW executions AS
SELECT history_executions.*, result FROM history_executions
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
CREATE INDEX rejects_truncated ON rejects (execution) WHERE truncated;
CREATE INDEX rejects_in_file_order ON rejects (execution, attempt, "offset");

-- Each stretch of rejects summed up, so that neither a sum nor a search reads them all.
CREATE TABLE causes (
    execution text COLLATE "C",
    attempt integer,
    -- The offsets of the stretch's first and last reject, and of the first with this cause.
    start bigint NOT NULL,
    stop bigint NOT NULL,
    first bigint NOT NULL,
    kind text NOT NULL,
    field text,
    code text NOT NULL,
    count integer NOT NULL
);
CREATE INDEX causes_in_file_order ON causes (execution, attempt, start);

-- Each execution's events.
CREATE TABLE facts (
    execution text COLLATE "C",
    sequence bigint,
    event bytea NOT NULL,
    PRIMARY KEY (execution, sequence)
);

-- The answers to requests that start no execution.
CREATE TABLE answers (
    command text COLLATE "C" PRIMARY KEY,
    error json
);

-- Counters for /metrics. Each partition has its own rows, so that projectors never contend.
CREATE TABLE totals (
    partition integer,
    metric text COLLATE "C",
    label text COLLATE "C",
    value double precision NOT NULL,
    PRIMARY KEY (partition, metric, label)
);

CREATE TABLE spent_tickets (
    nonce text COLLATE "C" PRIMARY KEY,
    spent_at timestamptz NOT NULL DEFAULT now()
);
