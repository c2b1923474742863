ALTER TABLE incidents
    ADD rate_now     float8,
    ADD cause        json NOT NULL DEFAULT 'null',
    ADD cause_detail json NOT NULL DEFAULT 'null',
    ADD new_values   json NOT NULL DEFAULT '[]',
    ADD cause_pending boolean NOT NULL DEFAULT false,
    ADD in_backlog   boolean NOT NULL DEFAULT false;
