"""From bytes to a trace."""
