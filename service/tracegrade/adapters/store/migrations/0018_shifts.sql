-- What moved, for a `shift`. A series may have two open: of its grader, and of its monitor's tool use.
ALTER TABLE incidents ADD shift json NOT NULL DEFAULT 'null';
DROP INDEX incidents_open;
CREATE UNIQUE INDEX incidents_open
    ON incidents (monitor, grader, kind, (coalesce(shift ->> 'of', '') IN ('tool', 'tool_calls')))
    WHERE resolved_at IS NULL;
