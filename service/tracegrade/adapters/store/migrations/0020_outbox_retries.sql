-- Scores whose trace has not yet reached its store wait here, without holding back those behind them.
ALTER TABLE outbox ADD COLUMN not_before timestamptz NOT NULL DEFAULT '-infinity';
