-- Live deltas, summed by minute, by hour and by day.
CREATE TABLE buckets (LIKE deltas) WITH (fillfactor = 80);
ALTER TABLE buckets DROP id, DROP origin, DROP minute, DROP observations;
ALTER TABLE buckets
    ADD span  integer NOT NULL,  -- 1, 60 or 1440 minutes
    ADD start bigint NOT NULL,   -- minutes since the epoch
    ADD PRIMARY KEY (monitor, span, start, grader, grader_version, segment);

-- How the verdicts of a series' buckets fall among users and sessions: see stats/clusters.py.
CREATE TABLE cluster_summaries (
    monitor        text NOT NULL,
    grader         text NOT NULL,
    grader_version text NOT NULL,
    span           integer NOT NULL,
    start          bigint NOT NULL,
    summary        bytea NOT NULL,
    PRIMARY KEY (monitor, span, start, grader, grader_version)
);

-- Live deltas, summed over all time. They never expire, so the counters made of them never fall.
CREATE TABLE totals (LIKE deltas) WITH (fillfactor = 50);
ALTER TABLE totals DROP id, DROP origin, DROP segment, DROP minute, DROP observations;
ALTER TABLE totals
    ADD last_verdict bigint,  -- the latest minute with a verdict
    ADD PRIMARY KEY (monitor, grader, grader_version);

-- The segment values that have a name of their own. The rest share one.
CREATE TABLE segments (
    monitor   text NOT NULL,
    segment   text NOT NULL,
    last_seen timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (monitor, segment)
);

-- Folded deltas that the detector has yet to take. Shadow and regraded ones wait here to seed a new version.
CREATE TABLE unwatched (LIKE deltas);
ALTER TABLE unwatched DROP id;
ALTER TABLE unwatched ADD queued_at timestamptz NOT NULL DEFAULT now();
CREATE INDEX unwatched_series ON unwatched (origin, monitor, grader, minute);

-- The detector's state and cursor, and what `status` shows of them.
CREATE TABLE watches (
    monitor text NOT NULL,
    grader  text NOT NULL,
    state   bytea,
    summary json,
    PRIMARY KEY (monitor, grader)
);

CREATE TABLE incidents (
    id             text PRIMARY KEY,
    monitor        text NOT NULL,
    grader         text NOT NULL,
    grader_version text NOT NULL,
    kind           text NOT NULL,
    started_at     timestamptz NOT NULL,
    fired_at       timestamptz NOT NULL,
    resolved_at    timestamptz,
    resolution     text,
    rate_before    float8,
    rate_after     float8,
    segment        text,
    trace_ids      text[] NOT NULL
);
CREATE UNIQUE INDEX incidents_open ON incidents (monitor, grader, kind) WHERE resolved_at IS NULL;
CREATE INDEX incidents_fired_at ON incidents (fired_at);

-- What a person says a grader should have concluded.
CREATE TABLE labels (
    unit_id     text COLLATE "C" NOT NULL REFERENCES samples ON DELETE CASCADE,
    grader      text NOT NULL,
    verdict     text NOT NULL,
    labelled_by text NOT NULL,
    note        text NOT NULL,
    time        timestamptz NOT NULL DEFAULT now(),
    harvested   boolean NOT NULL DEFAULT false,  -- the harvest rules have looked at it
    PRIMARY KEY (unit_id, grader)
);
CREATE INDEX labels_to_harvest ON labels (time) WHERE NOT harvested;
CREATE INDEX labels_grader ON labels (grader);

-- Random draws for review. A unit's probability follows from the draws that it was open to.
CREATE TABLE review_draws (
    monitor        text NOT NULL,
    grader         text NOT NULL,
    grader_version text NOT NULL,
    verdict        text NOT NULL,
    earliest       timestamptz NOT NULL,
    latest         timestamptz NOT NULL,
    fraction       float8 NOT NULL
);

CREATE TABLE review_queue (
    unit_id        text COLLATE "C" NOT NULL REFERENCES samples ON DELETE CASCADE,
    monitor        text NOT NULL,
    grader         text NOT NULL,
    grader_version text NOT NULL,
    reason         text NOT NULL,                     -- random, disagreement or unknown
    position       float8 NOT NULL DEFAULT random(),  -- so that a reviewer who stops early leaves a random sample
    PRIMARY KEY (unit_id, monitor, grader, grader_version)
);

-- The labelled samples that a judge regrades on a schedule, with its first verdict on each.
CREATE TABLE reference_set (
    unit_id        text COLLATE "C" NOT NULL REFERENCES samples ON DELETE CASCADE,
    grader         text NOT NULL,
    grader_version text NOT NULL,
    first_verdict  text NOT NULL,
    PRIMARY KEY (unit_id, grader, grader_version)
);

CREATE TABLE judge_checks (
    grader         text NOT NULL,
    grader_version text NOT NULL,
    time           timestamptz NOT NULL,
    result         json,  -- null while the check runs
    PRIMARY KEY (grader, grader_version, time)
);

-- The latest evidence of each kind about each item, from each signer.
CREATE TABLE evidence (
    scope      text NOT NULL,
    kind       text NOT NULL,
    id         text NOT NULL,
    signer     text NOT NULL,
    time       timestamptz NOT NULL,
    ok         boolean,      -- null: it was looked at, and could not be decided
    binding    text,         -- the checksum or idempotency key that ties it to other evidence
    detail     text NOT NULL,
    rebound_at timestamptz,  -- when the binding last changed
    PRIMARY KEY (scope, kind, id, signer)
);
CREATE INDEX evidence_time ON evidence (kind, scope, time);
