"""Transcripts become insights."""
