"""Episodes become small, tested edits to a playbook."""
