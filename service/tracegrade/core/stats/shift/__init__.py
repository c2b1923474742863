"""Noticing that a series has moved."""
