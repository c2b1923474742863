-- Every grader version that has been in use. Rows never change.
CREATE TABLE grader_versions (
    grader     text NOT NULL,
    version    text NOT NULL,
    spec       json NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (grader, version)
);

-- The judge queue. The transaction that stores a job's verdicts deletes it.
CREATE TABLE jobs (
    unit_id        text COLLATE "C" NOT NULL,
    grader_version text COLLATE "C" NOT NULL,
    account        text COLLATE "C" NOT NULL,  -- who pays and takes turns: a monitor, or '(regrade)'
    time           timestamptz NOT NULL,       -- the unit's: its minute is unfinished while the job exists
    postings       json NOT NULL,
    queued_at      timestamptz NOT NULL DEFAULT now(),
    available_at   timestamptz NOT NULL DEFAULT now(),  -- a claim moves it to the end of the lease
    batch          text,                       -- its Message Batch, which workers leave alone; '' until sent
    PRIMARY KEY (unit_id, grader_version, account)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);
CREATE INDEX jobs_ready ON jobs (account, available_at) WHERE batch IS NULL;
CREATE INDEX jobs_batch ON jobs (batch) WHERE batch IS NOT NULL;

-- What each account has used of each UTC day's budget.
CREATE TABLE spend (
    day     date NOT NULL,
    account text NOT NULL,
    usd     float8 NOT NULL,
    calls   bigint NOT NULL,
    jobs    bigint NOT NULL,  -- finished, in any way
    graded  bigint NOT NULL,  -- those of them that were not given up
    PRIMARY KEY (day, account)
);

-- Money set aside for calls in flight, by a worker or a Message Batch. A dead worker's lapses.
CREATE TABLE reservations (
    holder     text NOT NULL,
    account    text NOT NULL,
    usd        float8 NOT NULL,
    expires_at timestamptz NOT NULL
);

-- One row. Its lock orders reservations.
CREATE TABLE budget (
    next_call_at float8 NOT NULL  -- seconds since the epoch at which the call rate allows more calls
);
INSERT INTO budget VALUES (0);

-- One row: the state of the controller that sets each monitor's budget factor.
CREATE TABLE pacing (
    time  float8 NOT NULL,
    state json NOT NULL
);
INSERT INTO pacing VALUES (0, '{}');

-- Judge calls by a hash of their input. Explanations may quote the sample, so they go when it does.
CREATE TABLE verdict_cache (
    key     text COLLATE "C" PRIMARY KEY,
    unit_id text COLLATE "C" NOT NULL REFERENCES samples ON DELETE CASCADE,
    samples integer NOT NULL,
    calls   json NOT NULL
);
CREATE INDEX verdict_cache_unit ON verdict_cache (unit_id);

-- Shadow and regraded verdicts, which are few among the live ones.
CREATE INDEX verdicts_candidates ON verdicts (grader_version, time) WHERE origin <> 'live';
