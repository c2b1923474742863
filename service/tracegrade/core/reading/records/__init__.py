"""Plain records: a trace as one JSON object or CSV row."""
