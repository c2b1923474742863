-- Named tokens. Each is 256 random bits, so a plain SHA-256 cannot be searched back to it.
CREATE TABLE tokens (
    digest     bytea PRIMARY KEY,
    name       text NOT NULL,
    role       text NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
CREATE UNIQUE INDEX tokens_name ON tokens (lower(name)) WHERE revoked_at IS NULL;

-- Console logins that were logged out of, until their cookies would have expired anyway.
CREATE TABLE ended_logins (
    id         text PRIMARY KEY,
    expires_at timestamptz NOT NULL
);

-- Reviewers share a queue. Each is given samples that nobody else holds, but for a few that two must label.
ALTER TABLE review_queue
    ADD for_two boolean,  -- null until its draw has decided
    ADD held_by text,
    ADD held_until timestamptz;

-- What each judge's calls have cost, over all time.
CREATE TABLE grader_spend (
    grader text PRIMARY KEY,
    usd    float8 NOT NULL
);

-- Judge models whose latest calls went unanswered. An answer deletes the row.
CREATE TABLE judge_outages (
    model    text PRIMARY KEY,
    reason   text NOT NULL,
    since    timestamptz NOT NULL DEFAULT now(),
    tried_at timestamptz NOT NULL DEFAULT now()
);
