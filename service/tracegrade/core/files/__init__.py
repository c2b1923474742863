"""Rows from JSON, CSV and gzip, for traces, cases and labels alike."""
