-- Values made once for an installation, such as the key for hashing ids.
CREATE TABLE secrets (
    name  text PRIMARY KEY,
    value bytea NOT NULL
);

-- Work that one process does at a time.
CREATE TABLE leases (
    name       text PRIMARY KEY,
    holder     text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- One row for each partition that is assembled.
CREATE TABLE checkpoints (
    stream     text PRIMARY KEY,
    epoch      bigint NOT NULL,
    resume     bigint,  -- the first offset that an open trace needs
    high_water bigint,  -- the offset after the last one read
    clock      timestamptz,
    updated_at timestamptz NOT NULL DEFAULT now()
);

-- How far each source partition has been re-keyed, so that none runs far ahead of the others.
CREATE TABLE watermarks (
    source text PRIMARY KEY,
    time   float8 NOT NULL
);

CREATE TABLE inbox (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    received_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    unread      boolean NOT NULL DEFAULT true,
    read_before boolean NOT NULL DEFAULT false,
    parcel      bytea NOT NULL
);
CREATE INDEX inbox_unread ON inbox (id) WHERE unread;
-- Rows live for seconds: compressing them costs more than it saves.
ALTER TABLE inbox ALTER COLUMN parcel SET STORAGE EXTERNAL;

CREATE TABLE ledger (
    trace_id    text COLLATE "C" PRIMARY KEY,
    time        timestamptz NOT NULL,
    stored_at   timestamptz NOT NULL DEFAULT now(),
    provisional boolean NOT NULL,  -- it held no LLM work, so a later assembly may replace it
    outcome     text NOT NULL      -- JSON: see pipeline/ledger.py
);
CREATE INDEX ledger_stored_at ON ledger (stored_at);

CREATE TABLE dead_letters (
    position  text PRIMARY KEY,
    reason    text NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX dead_letters_stored_at ON dead_letters (stored_at);

CREATE TABLE policies (
    version    text PRIMARY KEY,
    monitor    text NOT NULL,
    spec       json NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Content is json, not jsonb, which cannot hold NUL. SQL must not look inside it for the same reason.
CREATE TABLE samples (
    unit_id     text COLLATE "C" PRIMARY KEY,
    trace_id    text COLLATE "C" NOT NULL,
    scope       text NOT NULL,
    time        timestamptz NOT NULL,
    user_key    text,
    session_key text,
    content     json NOT NULL
);
DO $$ BEGIN
    ALTER TABLE samples ALTER COLUMN content SET COMPRESSION lz4;  -- far cheaper than the default
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;
CREATE INDEX samples_trace ON samples (trace_id);
CREATE INDEX samples_time ON samples (time);
CREATE INDEX samples_user ON samples (user_key) WHERE user_key IS NOT NULL;
CREATE INDEX samples_session ON samples (session_key) WHERE session_key IS NOT NULL;

-- Verdicts on samples: every judge verdict, and the code verdicts of units whose content was kept.
CREATE TABLE verdicts (
    unit_id        text COLLATE "C" NOT NULL,
    monitor        text NOT NULL,
    grader         text NOT NULL,
    grader_version text NOT NULL,
    origin         text NOT NULL,
    policy_version text NOT NULL,
    time           timestamptz NOT NULL,  -- the unit's, not the verdict's
    segment        text NOT NULL,
    weight         float8 NOT NULL,
    cluster        bigint,
    verdict        text NOT NULL,
    score          float8,
    explanation    text NOT NULL,
    judge_model    text,
    calls          json NOT NULL,
    disagreement   boolean NOT NULL,
    harvested      boolean NOT NULL DEFAULT false,  -- the harvest rules have looked at it
    PRIMARY KEY (unit_id, monitor, grader, grader_version, origin)
);
CREATE INDEX verdicts_series ON verdicts (monitor, grader, grader_version, verdict, time);
CREATE INDEX verdicts_to_harvest ON verdicts (monitor, time) WHERE NOT harvested AND origin = 'live';

-- Writers append; the monitor folds these into buckets and deletes them.
CREATE TABLE deltas (
    id                  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    monitor             text NOT NULL,
    grader              text NOT NULL,
    grader_version      text NOT NULL,
    origin              text NOT NULL,
    segment             text NOT NULL,
    minute              bigint NOT NULL,  -- minutes since the epoch
    seen                bigint NOT NULL,
    sampled             bigint NOT NULL,
    passed              bigint NOT NULL,
    failed              bigint NOT NULL,
    unknown             bigint NOT NULL,
    errors              bigint NOT NULL,
    pass_weight         float8 NOT NULL,
    fail_weight         float8 NOT NULL,
    unknown_weight      float8 NOT NULL,
    error_weight        float8 NOT NULL,
    pass_weight_squared float8 NOT NULL,
    fail_weight_squared float8 NOT NULL,
    max_weight          float8 NOT NULL,
    observations        bytea NOT NULL
);

-- Fields that traces lacked, and why: for instance an emitter with content capture off.
CREATE TABLE gaps (
    service   text NOT NULL,
    reason    text NOT NULL,
    last_seen timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (service, reason)
);

-- Who changed what.
CREATE TABLE audit (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time    timestamptz NOT NULL DEFAULT now(),
    actor   text NOT NULL,
    action  text NOT NULL,
    subject text NOT NULL,
    detail  json NOT NULL
);

-- Traces of monitored sessions. `unit_id` is set when their episode closes; content is in `samples`.
CREATE TABLE session_turns (
    trace_id       text COLLATE "C" NOT NULL,
    monitor        text NOT NULL,
    session_key    text NOT NULL,
    time           float8 NOT NULL,
    probability    float8 NOT NULL,
    draw           float8 NOT NULL,
    policy_version text NOT NULL,
    segment        text NOT NULL,
    cluster        bigint,
    incomplete     boolean NOT NULL,
    position       bigint GENERATED ALWAYS AS IDENTITY,  -- orders turns that closed together
    unit_id        text COLLATE "C",
    PRIMARY KEY (trace_id, monitor)
);
CREATE INDEX session_turns_open ON session_turns (monitor, session_key, time) WHERE unit_id IS NULL;
CREATE INDEX session_turns_time ON session_turns (time);
