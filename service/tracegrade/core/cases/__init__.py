"""Test cases: what one is, their files, and which ask the same thing."""
