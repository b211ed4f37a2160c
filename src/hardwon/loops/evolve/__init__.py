"""Search for a better design of an agent."""
