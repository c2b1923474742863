"""Finding users' Python functions, and running them in child processes."""
