-- Each person has a label of their own on a sample. Beside those, one `settled` label may decide between them.
ALTER TABLE labels
    ADD settled boolean NOT NULL DEFAULT false,
    -- A name can be too long for an index.
    ADD labeller_key text COLLATE "C" GENERATED ALWAYS AS (md5(labelled_by)) STORED,
    DROP CONSTRAINT labels_pkey,
    ADD PRIMARY KEY (unit_id, grader, labeller_key, settled);
CREATE UNIQUE INDEX labels_settled ON labels (unit_id, grader) WHERE settled;

-- The one label that counts for each sample and grader: the settled one, or else the latest.
CREATE VIEW standing_labels AS
SELECT unit_id, grader, verdict, labelled_by, note, time FROM labels l
WHERE NOT EXISTS (
    SELECT FROM labels other
    WHERE (other.unit_id, other.grader) = (l.unit_id, l.grader)
      AND (other.settled, other.time, other.labeller_key) > (l.settled, l.time, l.labeller_key));
