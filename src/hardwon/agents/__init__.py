"""Whatever turns an input plus recalled lessons into an output."""
