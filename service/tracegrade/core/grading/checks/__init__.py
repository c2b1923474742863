"""The code graders: each class is an entry under `graders`, and compiles itself to a function."""
