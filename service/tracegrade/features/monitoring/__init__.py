"""Rates and alerts."""
