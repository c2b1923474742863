-- The parts of open traces that have left memory. See core/pipeline/parking.py.
CREATE TABLE parked (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    trace_id    text COLLATE "C" NOT NULL,
    stream      text NOT NULL,
    time        float8 NOT NULL,  -- of the trace's latest span
    spans       integer NOT NULL,
    user_key    text,
    session_key text,
    state       bytea NOT NULL,
    content     bytea  -- not redacted; null once erased
);
CREATE INDEX parked_trace_id ON parked (trace_id);

-- As `skip_erased`, but the row stays, so that the rest of the trace is not taken for the whole.
CREATE FUNCTION blank_erased() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('erasures'));
    IF EXISTS (SELECT FROM erasures WHERE kind = 'trace' AND key = NEW.trace_id)
        OR EXISTS (SELECT FROM erasures WHERE kind = 'user' AND key = NEW.user_key)
        OR EXISTS (SELECT FROM erasures WHERE kind = 'session' AND key = NEW.session_key) THEN
        NEW.content = NULL;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER blank_erased BEFORE INSERT ON parked FOR EACH ROW EXECUTE FUNCTION blank_erased();

-- Where each partition's spans and records have gone. See core/pipeline/balance.py.
CREATE TABLE balances (
    stream       text PRIMARY KEY,
    read         bigint NOT NULL DEFAULT 0,
    in_memory    bigint NOT NULL DEFAULT 0,
    finished     bigint NOT NULL DEFAULT 0,
    repeats      bigint NOT NULL DEFAULT 0,
    dead_letters bigint NOT NULL DEFAULT 0,
    resume_clock float8  -- the partition's time at its checkpoint's `resume`
);

-- Hashes of the trace ids in each consumer's memory, for `explain` and other consumers. Rewritten every second.
CREATE UNLOGGED TABLE traces_in_memory (
    stream   text PRIMARY KEY,
    hashes   bytea NOT NULL
);
ALTER TABLE traces_in_memory ALTER COLUMN hashes SET STORAGE EXTERNAL;

ALTER TABLE dead_letters ADD COLUMN trace_id text COLLATE "C";
CREATE INDEX dead_letters_trace_id ON dead_letters (trace_id) WHERE trace_id IS NOT NULL;

CREATE TABLE dead_letter_count (kept bigint NOT NULL);
INSERT INTO dead_letter_count SELECT count(*) FROM dead_letters;
CREATE FUNCTION count_dead_letters() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE dead_letter_count SET kept = kept + TG_ARGV[0]::int * (SELECT count(*) FROM changed)
    WHERE EXISTS (SELECT FROM changed);
    RETURN NULL;
END $$;
CREATE TRIGGER count_added AFTER INSERT ON dead_letters REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION count_dead_letters(1);
CREATE TRIGGER count_removed AFTER DELETE ON dead_letters REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION count_dead_letters('-1');
