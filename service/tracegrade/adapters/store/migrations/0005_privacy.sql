-- Whose content may never be stored again: pseudonyms of users and sessions, and trace ids.
CREATE TABLE erasures (
    kind text COLLATE "C" NOT NULL,
    key  text COLLATE "C" NOT NULL,
    PRIMARY KEY (kind, key)
);

-- An erasure takes this lock exclusively to add its row. So a writer either ends before the erasure
-- starts deleting, or sees the row.
CREATE FUNCTION skip_erased() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('erasures'));
    IF EXISTS (SELECT FROM erasures WHERE kind = 'trace' AND key = NEW.trace_id)
        OR EXISTS (SELECT FROM erasures WHERE kind = 'user' AND key = NEW.user_key)
        OR EXISTS (SELECT FROM erasures WHERE kind = 'session' AND key = NEW.session_key) THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER skip_erased BEFORE INSERT ON samples FOR EACH ROW EXECUTE FUNCTION skip_erased();
CREATE TRIGGER skip_erased BEFORE INSERT ON cases FOR EACH ROW
    WHEN (coalesce(NEW.trace_id, NEW.user_key, NEW.session_key) IS NOT NULL) EXECUTE FUNCTION skip_erased();
CREATE TRIGGER skip_erased BEFORE INSERT ON run_results FOR EACH ROW
    WHEN (coalesce(NEW.trace_id, NEW.user_key, NEW.session_key) IS NOT NULL) EXECUTE FUNCTION skip_erased();

-- The latest feedback on each trace.
CREATE TABLE feedback (
    trace_id    text COLLATE "C" PRIMARY KEY,
    user_key    text,
    session_key text,
    good        boolean NOT NULL,
    score       float8 NOT NULL,
    comment     text NOT NULL,                   -- emptied once attached: it then lives and dies with the sample
    waiting     boolean NOT NULL DEFAULT true,   -- to be attached to its trace
    counted     boolean NOT NULL DEFAULT false,  -- a trace enters a series once, whatever is sent later
    received_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX feedback_waiting ON feedback (trace_id) WHERE waiting;
CREATE INDEX feedback_received_at ON feedback (received_at);
CREATE TRIGGER skip_erased BEFORE INSERT ON feedback FOR EACH ROW EXECUTE FUNCTION skip_erased();
