-- Tells one installation from another that shares its Kafka cluster. A restored backup keeps it.
CREATE TABLE installation (
    single     boolean PRIMARY KEY DEFAULT true CHECK (single),
    id         uuid NOT NULL DEFAULT gen_random_uuid(),
    created_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO installation DEFAULT VALUES;

-- The ledger is a set of tables that come and go. See adapters/store/ledger/tables.py.
CREATE SEQUENCE ledger_table_numbers;
CREATE TABLE ledger_tables (
    name         text PRIMARY KEY,
    kind         text NOT NULL,  -- blocks, keys, run, or v1
    llm_work     boolean NOT NULL,
    number       bigint NOT NULL,  -- a period's blocks and keys share theirs
    since        timestamptz,  -- when its first and last traces were stored. Null while it is open.
    until        timestamptz,
    traces       bigint NOT NULL DEFAULT 0,
    bucket_shift integer NOT NULL DEFAULT 0,  -- in a run, a key's bucket is `high >> bucket_shift`
    drop_after   timestamptz  -- null while it is in use
);

CREATE FUNCTION open_ledger_period(of_llm_work boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    period bigint := nextval('ledger_table_numbers');
BEGIN
    EXECUTE format('CREATE TABLE ledger_blocks_%s (
        block serial PRIMARY KEY, stored_at timestamptz NOT NULL DEFAULT now(), traces integer NOT NULL,
        data bytea NOT NULL)', period);
    EXECUTE format('CREATE TABLE ledger_keys_%s (
        high bigint, low bigint, place bigint NOT NULL, PRIMARY KEY (high, low))
        WITH (autovacuum_enabled = false)', period);  -- it only grows, and is soon dropped
    INSERT INTO ledger_tables (name, kind, llm_work, number)
    SELECT format('ledger_%s_%s', kind, period), kind, of_llm_work, period
    FROM unnest(ARRAY['blocks', 'keys']) AS kind;
END $$;
SELECT open_ledger_period(true), open_ledger_period(false);

-- Closing a period takes this lock exclusively. So a writer either commits before the period closes,
-- or sees that it is closed.
CREATE FUNCTION ledger_tables_for_writing() RETURNS SETOF ledger_tables LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('ledger period'));
    RETURN QUERY SELECT * FROM ledger_tables WHERE drop_after IS NULL;
END $$;

-- The first version's rows stay where they are, and are read there until the last of them expires.
ALTER TABLE ledger RENAME TO ledger_v1;
INSERT INTO ledger_tables (name, kind, llm_work, number, since, until)
SELECT 'ledger_v1', 'v1', true, 0, min(stored_at), max(stored_at) FROM ledger_v1 HAVING max(stored_at) IS NOT NULL;
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM ledger_v1) THEN DROP TABLE ledger_v1; END IF;
END $$;

-- That version does not check the schema, and would count again what it cannot find. This view stops it.
CREATE FUNCTION refuse_first_version() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'a newer tracegrade has upgraded this database: upgrade tracegrade here too';
END $$;
CREATE TABLE ledger_v1_shape (
    trace_id text COLLATE "C" PRIMARY KEY, time timestamptz, stored_at timestamptz, provisional boolean, outcome text
);
CREATE VIEW ledger AS SELECT * FROM ledger_v1_shape WHERE refuse_first_version() WITH CHECK OPTION;

-- A replay from `resume` can repeat only traces that were stored from `replay_since` on. To move that time,
-- a checkpoint notes its high water and the time in `mark_*`, and waits for `resume` to pass the mark.
ALTER TABLE checkpoints
    ADD COLUMN replay_since timestamptz NOT NULL DEFAULT now(),
    ADD COLUMN mark_offset bigint,
    ADD COLUMN mark_time timestamptz NOT NULL DEFAULT now();
-- For older checkpoints that time is not known, so all of the first version's rows wait for them.
UPDATE checkpoints SET mark_offset = high_water, mark_time = updated_at,
    replay_since = least(updated_at, (SELECT since FROM ledger_tables WHERE kind = 'v1'));
