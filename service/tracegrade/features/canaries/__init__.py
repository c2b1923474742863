"""Canaries on live traffic and on files."""
