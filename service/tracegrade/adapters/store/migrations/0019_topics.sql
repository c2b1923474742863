-- A random sample of redacted requests, for monitors with `topics`. It is content. No vector or name is stored.
CREATE TABLE topic_requests (
    id          bigint GENERATED ALWAYS AS IDENTITY,
    monitor     text NOT NULL,
    unit_id     text COLLATE "C" NOT NULL,
    trace_id    text COLLATE "C" NOT NULL,
    time        float8 NOT NULL,
    user_key    text,
    session_key text,
    text        text NOT NULL,
    weight      float8 NOT NULL,
    draw        float8 NOT NULL,
    passed      json NOT NULL,
    notice      text,  -- the id of the new_topic incident that it is an example of
    PRIMARY KEY (monitor, id)
);
CREATE INDEX topic_requests_draw ON topic_requests (monitor, draw);
CREATE INDEX topic_requests_time ON topic_requests (time);
CREATE INDEX topic_requests_trace ON topic_requests (trace_id);
CREATE INDEX topic_requests_user ON topic_requests (user_key) WHERE user_key IS NOT NULL;
CREATE INDEX topic_requests_session ON topic_requests (session_key) WHERE session_key IS NOT NULL;
CREATE INDEX topic_requests_notice ON topic_requests (notice) WHERE notice IS NOT NULL;
CREATE TRIGGER skip_erased BEFORE INSERT ON topic_requests FOR EACH ROW EXECUTE FUNCTION skip_erased();

CREATE TABLE topic_watches (
    monitor    text PRIMARY KEY,
    examined   bigint NOT NULL,       -- the id of the last request that was looked at
    rest_until timestamptz NOT NULL
);

-- A monitor may have several new topics at once.
DROP INDEX incidents_open;
CREATE UNIQUE INDEX incidents_open ON incidents (monitor, grader, kind, (CASE kind WHEN 'new_topic' THEN id ELSE '' END),
    (coalesce(shift ->> 'of', '') IN ('tool', 'tool_calls')))
    WHERE resolved_at IS NULL;
