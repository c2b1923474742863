-- A series' counts move from a row for each segment to packed blocks: see core/pipeline/blocks.py.
-- These functions write that format, which is MessagePack, and are dropped at the end.
CREATE FUNCTION packed_text(value text) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT '\xdb'::bytea || int4send(length(convert_to(value, 'UTF8'))) || convert_to(value, 'UTF8') $$;
CREATE FUNCTION packed_bytes(value bytea) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT '\xc6'::bytea || int4send(length(value)) || value $$;
-- The field that a segment came from was not stored, so its name is empty.
CREATE FUNCTION packed_cell(segment text) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT packed_text(CASE segment WHEN '' THEN '{}' ELSE '{"":' || to_json(segment)::text || '}' END) $$;
CREATE FUNCTION packed_tally(t anyelement) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT float8send(t.seen) || float8send(t.sampled) || float8send(t.passed) || float8send(t.failed)
        || float8send(t.unknown) || float8send(t.errors) || float8send(t.pass_weight)
        || float8send(t.fail_weight) || float8send(t.unknown_weight) || float8send(t.error_weight)
        || float8send(t.pass_weight_squared) || float8send(t.fail_weight_squared) || float8send(t.max_weight) $$;
CREATE FUNCTION packed_block(t anyelement) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT '\x9391'::bytea || packed_cell(t.segment) || packed_bytes(packed_tally(t))
        || '\x91'::bytea || packed_bytes(t.observations) $$;

-- Writers append one row a batch; the monitor role folds these into buckets and deletes them.
CREATE TABLE series_deltas (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    size         integer NOT NULL,  -- about how many bytes it unpacks to
    first_minute bigint,            -- of its live verdicts
    blocks       bytea NOT NULL
);
ALTER TABLE series_deltas ALTER COLUMN blocks SET STORAGE EXTERNAL;  -- it is compressed already
INSERT INTO series_deltas (size, first_minute, blocks)
SELECT 200 + length(observations), CASE origin WHEN 'live' THEN minute END,
       '\x019197'::bytea || packed_text(monitor) || packed_text(grader) || packed_text(grader_version)
       || packed_text(origin) || '\xd3'::bytea || int8send(minute)
       || CASE WHEN errors < 0 THEN '\xc3'::bytea ELSE '\xc2'::bytea END || packed_block(deltas)
FROM deltas ORDER BY id;

-- Live deltas, summed by minute, by hour and by day.
CREATE TABLE series_buckets (
    monitor        text NOT NULL,
    grader         text NOT NULL,
    grader_version text NOT NULL,
    span           integer NOT NULL,  -- 1, 60 or 1440 minutes
    start          bigint NOT NULL,   -- minutes since the epoch
    block          bytea NOT NULL,
    clusters       bytea NOT NULL,    -- how verdicts fall among users and sessions: see core/stats/clusters.py
    PRIMARY KEY (monitor, span, start, grader, grader_version)
) WITH (fillfactor = 80);
INSERT INTO series_buckets
SELECT monitor, grader, grader_version, span, start, block, coalesce(summary, '')
FROM (SELECT monitor, grader, grader_version, span, start,
             '\x0192dd'::bytea || int4send(count(*)::int) || string_agg(packed_cell(segment), '' ORDER BY segment)
             || packed_bytes(string_agg(packed_tally(buckets), '' ORDER BY segment)) AS block
      FROM buckets GROUP BY 1, 2, 3, 4, 5) AS blocks
LEFT JOIN cluster_summaries USING (monitor, grader, grader_version, span, start);

-- Folded deltas that the detector has yet to take. Shadow and regraded ones wait here to seed a new version.
CREATE TABLE detector_queue (
    monitor        text NOT NULL,
    grader         text NOT NULL,
    grader_version text NOT NULL,
    origin         text NOT NULL,
    minute         bigint NOT NULL,
    decided        bigint NOT NULL,  -- its passes and failures
    block          bytea NOT NULL,
    queued_at      timestamptz NOT NULL DEFAULT now()
);
INSERT INTO detector_queue
SELECT monitor, grader, grader_version, origin, minute, passed + failed, '\x01'::bytea || packed_block(unwatched),
       queued_at
FROM unwatched;
CREATE INDEX detector_queue_series ON detector_queue (origin, monitor, grader, minute);

DROP FUNCTION packed_block, packed_tally, packed_cell, packed_bytes, packed_text;
DROP TABLE deltas, buckets, cluster_summaries, unwatched;

ALTER TABLE segments ADD field text NOT NULL DEFAULT '', DROP CONSTRAINT segments_pkey,
    ADD PRIMARY KEY (monitor, field, segment);

-- `segment` stays as the first dimension's value. `dimensions` is json, which keeps the fields' order.
ALTER TABLE session_turns ADD dimensions json NOT NULL DEFAULT '{}';
ALTER TABLE verdicts
    ADD value       float8,
    ADD label       text,
    ADD dimensions  json NOT NULL DEFAULT '{}',
    ADD keep_chance float8;  -- 0 if it was not kept by a random draw; null if that was not recorded
-- Pages of verdicts, newest first. `verdicts_series` serves those of one version and outcome.
CREATE INDEX verdicts_by_outcome ON verdicts (monitor, grader, verdict, time);
CREATE INDEX verdicts_by_time ON verdicts (time);

-- A random sample of units' profiles with their verdicts: see core/pipeline/profiles.py. It holds no content.
CREATE TABLE profiles (
    monitor text NOT NULL,
    hour    bigint NOT NULL,  -- hours since the epoch
    units   bytea NOT NULL
);
CREATE INDEX profiles_monitor ON profiles (monitor, hour);
