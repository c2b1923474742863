"""One outside system each. They import only the core."""
