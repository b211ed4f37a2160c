"""Processes, work copies, and keeping model-written code away from everything else."""
