"""What a trace is, with the filters and paths that look into one."""
