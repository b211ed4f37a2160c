"""The built-in worker: a model that reads, searches, edits and runs commands in a folder."""
