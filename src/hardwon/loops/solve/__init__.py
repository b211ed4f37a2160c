"""Fresh workers share a file ledger until the checks pass."""
