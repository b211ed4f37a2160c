"""One invocation: its id, events, budget and journal."""
