"""What every other package may use: plain data, the gate, masking, and helpers for text, files and tasks."""
