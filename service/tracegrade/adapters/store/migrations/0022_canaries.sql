-- Canaries that are being watched. Judge calls are shared evenly for those that were asked about lately.
CREATE TABLE canaries (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    monitor    text NOT NULL,
    field      text NOT NULL,
    stable     text NOT NULL,
    candidate  text NOT NULL,
    rollout    text NOT NULL DEFAULT '',  -- tells apart rollouts that use the same two values
    started_at timestamptz NOT NULL DEFAULT now(),
    asked_at   timestamptz NOT NULL DEFAULT now(),
    decided    boolean NOT NULL DEFAULT false,
    question   text,                      -- the latest, and its answer, as JSON
    answer     text,
    UNIQUE (monitor, field, stable, candidate, rollout)
);
CREATE INDEX canaries_asked ON canaries (asked_at);
