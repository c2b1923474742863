-- Jobs that ended as errors because the budget was spent. `ingest` reads it, whichever process took its jobs.
ALTER TABLE spend ADD COLUMN refused int8 NOT NULL DEFAULT 0;
