"""Erasure and expiry."""
