-- Verdict events that a sink has yet to take. A row is a batch, written with the counts of its verdicts.
CREATE TABLE outbox (
    sink     text NOT NULL,
    id       bigint GENERATED ALWAYS AS IDENTITY,
    verdicts integer NOT NULL,
    events   bytea NOT NULL,
    PRIMARY KEY (sink, id)
);
