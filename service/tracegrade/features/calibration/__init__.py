"""Checking graders against people's labels."""
