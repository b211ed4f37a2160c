"""`solve`: workers with no memory change copies of a project until its check passes. Start at `loop.py`."""
