-- A series may have several shifts at once, as a monitor may have several new topics.
DROP INDEX incidents_open;
CREATE UNIQUE INDEX incidents_open ON incidents (monitor, grader, kind)
    WHERE resolved_at IS NULL AND kind NOT IN ('shift', 'new_topic');
