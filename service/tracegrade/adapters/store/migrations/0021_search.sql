-- What a kept unit can be found by: see core/explore/terms.py. It goes when the sample is erased or expires.
-- The terms are made in Python, so they need no extension and do not depend on the database's locale.
CREATE TABLE unit_terms (
    unit_id text COLLATE "C" PRIMARY KEY REFERENCES samples ON DELETE CASCADE,
    terms   tsvector NOT NULL
);
CREATE INDEX unit_terms_search ON unit_terms USING gin (terms);

-- Units whose terms are yet to be made. A writer pays for one short row, and the indexing is done later.
CREATE TABLE unindexed (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    unit_id text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);
INSERT INTO unindexed (unit_id) SELECT unit_id FROM samples ORDER BY time;

CREATE FUNCTION queue_for_index() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO unindexed (unit_id) SELECT DISTINCT unit_id FROM added;
    RETURN NULL;
END $$;
CREATE TRIGGER queue_for_index AFTER INSERT ON verdicts REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION queue_for_index();

-- Rare kinds of verdict, which a walk back through time would be slow to find. Most rows enter neither.
CREATE INDEX verdicts_missing ON verdicts (verdict, time) WHERE verdict IN ('unknown', 'error');
CREATE INDEX verdicts_by_label ON verdicts (label, time) WHERE label IS NOT NULL;
-- Measurements and judges' scores. A plain pass or fail is 1 or 0, and stays out.
CREATE INDEX verdicts_by_number ON verdicts (coalesce(value, score))
    WHERE coalesce(value, score) <> 0 AND coalesce(value, score) <> 1;
CREATE STATISTICS verdict_numbers ON (coalesce(value, score)) FROM verdicts;
