"""The eight lanes and their evidence."""
