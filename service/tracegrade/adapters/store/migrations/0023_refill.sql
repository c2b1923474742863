-- Where to read each source partition again if the rekey topic is lost. All before it is graded or parked.
CREATE TABLE refill_points (
    source    text PRIMARY KEY,
    time      float8 NOT NULL,  -- the partition's clock there
    start     bigint NOT NULL,
    marked_at timestamptz NOT NULL DEFAULT now()
);

-- TRACEGRADE_INSTALLATION, as the first process that had one gave it.
ALTER TABLE installation ADD COLUMN name text;

-- What consumers have lately signed their Kafka group with. One that is not here comes from a copy of this database.
CREATE TABLE group_signatures (
    signature uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    made_at   timestamptz NOT NULL DEFAULT now()
);
