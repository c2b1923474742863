"""Runs, comparisons and the release gate."""
