"""Named tokens and console logins."""
