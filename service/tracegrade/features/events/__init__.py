"""Delivery of verdict events."""
