"""A run's events, budget and journal, and the records of a live application's traffic."""
