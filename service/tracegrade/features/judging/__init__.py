"""The judge queue and the budget."""
