-- Where in Kafka this installation reads. Null until it first connects.
ALTER TABLE installation
    ADD COLUMN kafka_cluster text,
    ADD COLUMN kafka_group text,
    ADD COLUMN started_group text;  -- the group to which `kafka.start` has been applied

-- The running `serve` processes, each with an outline of its configuration.
CREATE TABLE processes (
    id         text PRIMARY KEY,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    seen_at    timestamptz NOT NULL DEFAULT now(),
    outline    json NOT NULL
);

-- The topics that are read, as last seen. Kafka gives a topic a new id when it is made again.
CREATE TABLE kafka_topics (
    name       text PRIMARY KEY,
    id         text,  -- null if the broker gives none
    partitions integer NOT NULL,
    spread     integer NOT NULL,  -- how many it had when first seen, and so what trace ids were hashed over
    deleted    boolean NOT NULL DEFAULT false
);

-- Where a partition's next owner must begin, whatever the group has committed.
CREATE TABLE start_offsets (
    source text PRIMARY KEY,
    start  bigint NOT NULL
);

ALTER TABLE watermarks
    ADD COLUMN read_to bigint,  -- for when Kafka has forgotten the group's offset
    ADD COLUMN updated_at timestamptz NOT NULL DEFAULT '-infinity';

-- The time up to which every source has been re-keyed. It goes back only with a new era, which begins when a
-- source with history is added.
CREATE TABLE rekey_clock (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    era    bigint NOT NULL DEFAULT 0,
    time   float8 NOT NULL DEFAULT '-infinity'
);
INSERT INTO rekey_clock DEFAULT VALUES;
