"""Lessons, the deltas that change them, and recall."""
