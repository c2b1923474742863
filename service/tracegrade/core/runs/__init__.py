"""Runs: grading their answers, their figures, comparing two, and the gate's decision."""
