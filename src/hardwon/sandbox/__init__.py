"""Other programs: started, limited and always ended."""
