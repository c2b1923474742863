"""The private PostgreSQL cluster, for when no database URL is given."""
