-- Traces that were graded without a root, and then went on. See core/pipeline/patience.py.
CREATE TABLE partial_verdicts (
    trace_key    bigint PRIMARY KEY,  -- half of its key in the ledger
    continued_at timestamptz NOT NULL,
    stored_at    timestamptz NOT NULL DEFAULT now()
);

-- The longest pause after which a sender's rootless traces went on, on each day.
CREATE TABLE sender_pauses (
    sender  bigint NOT NULL,
    day     date NOT NULL DEFAULT current_date,
    seconds float8 NOT NULL,
    PRIMARY KEY (sender, day)
);
