"""Finding kept verdicts: what can be asked, and how text is matched."""
