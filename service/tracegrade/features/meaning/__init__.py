"""Failures in groups, topics, and look-alike cases."""
