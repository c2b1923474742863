-- A run may answer a case several times, and measures how long each answer took.
ALTER TABLE run_results
    ADD trial smallint NOT NULL DEFAULT 1,
    ADD latency_ms float8,
    DROP CONSTRAINT run_results_pkey,
    ADD PRIMARY KEY (run, case_id, trial);

-- The schedule that started a run. Older runs tell it only by their actor.
ALTER TABLE runs ADD schedule text;
UPDATE runs SET schedule = substr(actor, length('schedule ') + 1) WHERE actor LIKE 'schedule %';

ALTER TABLE releases ADD findings text[] NOT NULL DEFAULT '{}';  -- what the gate found at the time

-- The runs that a release was activated on: one for each dataset, and any later ones of single categories.
CREATE TABLE release_runs (
    release bigint NOT NULL REFERENCES releases,
    run     bigint NOT NULL REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (release, run)
);

-- For older releases, the runs that the gate would have read: the version's latest at that time, if completed.
-- Which datasets `gate.datasets` then named is not known, so every dataset counts.
INSERT INTO release_runs
SELECT releases.number, run.number
FROM releases JOIN runs run ON run.version = releases.version AND run.finished_at <= releases.time
WHERE NOT EXISTS (
    SELECT FROM runs later
    WHERE later.version = run.version AND later.dataset = run.dataset AND later.number > run.number
      AND later.started_at <= releases.time AND (later.category IS NULL OR later.category = run.category));
