CREATE TABLE datasets (
    name        text PRIMARY KEY,
    version     integer NOT NULL DEFAULT 0,
    turned_away bigint NOT NULL DEFAULT 0  -- units that a harvest cap kept out
);

CREATE TABLE dataset_versions (
    dataset text NOT NULL REFERENCES datasets ON DELETE CASCADE,
    version integer NOT NULL,
    time    timestamptz NOT NULL DEFAULT now(),
    actor   text NOT NULL,
    written integer NOT NULL,
    removed integer NOT NULL,
    PRIMARY KEY (dataset, version)
);

-- One row for each revision of a case, so a version costs only what it changes.
CREATE TABLE cases (
    dataset     text COLLATE "C" NOT NULL,
    id          text COLLATE "C" NOT NULL,
    since       integer NOT NULL,                     -- the first version that holds this revision
    until       integer NOT NULL DEFAULT 2147483647,  -- the first that does not
    position    bigint NOT NULL,
    digest      text NOT NULL,                        -- of the content
    category    text,
    enabled     boolean NOT NULL,
    pending     boolean NOT NULL,
    trace_id    text COLLATE "C",
    user_key    text,
    session_key text,
    content     json NOT NULL,
    PRIMARY KEY (dataset, id, since)
);
CREATE INDEX cases_in_order ON cases (dataset, position);
CREATE INDEX cases_trace ON cases (trace_id) WHERE trace_id IS NOT NULL;
CREATE INDEX cases_user ON cases (user_key) WHERE user_key IS NOT NULL;
CREATE INDEX cases_session ON cases (session_key) WHERE session_key IS NOT NULL;

-- What harvesting knows of its cases. A count grows all the time, so it is no part of a version.
CREATE TABLE harvested_cases (
    dataset  text COLLATE "C" NOT NULL,
    case_id  text COLLATE "C" NOT NULL,
    monitor  text NOT NULL,
    control  boolean NOT NULL,
    wording  text NOT NULL,
    template boolean NOT NULL,
    count    bigint NOT NULL,
    added_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (dataset, case_id)
);

-- Units that a dataset has counted: a second verdict on one adds nothing.
CREATE TABLE harvested_units (
    unit_id text COLLATE "C" NOT NULL REFERENCES samples ON DELETE CASCADE,
    dataset text NOT NULL,
    control boolean NOT NULL,
    PRIMARY KEY (unit_id, dataset, control)
);

CREATE TABLE runs (
    number          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id              text NOT NULL UNIQUE,
    dataset         text COLLATE "C" NOT NULL,
    dataset_version integer NOT NULL,
    category        text,
    version         text NOT NULL,  -- of the application
    cases           integer NOT NULL,
    settings        json NOT NULL,
    actor           text NOT NULL,
    status          text NOT NULL,
    background      boolean NOT NULL,
    holder          text,           -- the process that executes it
    held_until      timestamptz,
    started_at      timestamptz NOT NULL DEFAULT now(),
    finished_at     timestamptz,
    problem         text,
    summary         json
);
CREATE INDEX runs_of_version ON runs (version, number);
CREATE INDEX runs_waiting ON runs (number) WHERE background AND status IN ('queued', 'running');

CREATE TABLE run_results (
    run         bigint NOT NULL,
    case_id     text COLLATE "C" NOT NULL,
    digest      text NOT NULL,
    category    text,
    outcome     text,           -- over all of its graders; null until the judges have answered
    marks       json NOT NULL,  -- each grader's verdict
    cost_usd    float8,         -- of the target
    trace_id    text COLLATE "C",
    user_key    text,
    session_key text,
    answer      json NOT NULL,  -- what the target returned, redacted
    PRIMARY KEY (run, case_id)
);
CREATE INDEX run_results_trace ON run_results (trace_id) WHERE trace_id IS NOT NULL;
CREATE INDEX run_results_user ON run_results (user_key) WHERE user_key IS NOT NULL;
CREATE INDEX run_results_session ON run_results (session_key) WHERE session_key IS NOT NULL;

CREATE TABLE schedules (
    name     text PRIMARY KEY,
    fired_at timestamptz NOT NULL
);

-- The latest row is the active version.
CREATE TABLE releases (
    number          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    version         text NOT NULL,
    time            timestamptz NOT NULL DEFAULT now(),
    actor           text NOT NULL,
    gate            text NOT NULL,
    override_reason text
);
