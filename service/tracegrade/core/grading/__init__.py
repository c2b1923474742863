"""Graders, rubrics, their versions and judge prompts. No I/O."""
