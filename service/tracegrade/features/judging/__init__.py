"""The one way to grade, the judge queue and the budget."""
