"""The public functions: turn specs into objects, open a run, call a loop."""
