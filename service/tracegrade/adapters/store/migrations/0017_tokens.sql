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
