"""One function for each thing that a user can do. They import the core and the adapters."""
