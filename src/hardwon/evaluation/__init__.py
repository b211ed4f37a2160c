"""Cases, scorers, and running the one over the other."""
