"""Lessons to and from files that people and other tools read."""
