"""The versions of an application that a run calls: commands, URLs and Python functions."""
