"""Agents that are graphs of nodes: their format, their check and their runtime."""
