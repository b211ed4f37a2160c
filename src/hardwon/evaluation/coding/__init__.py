"""Cases whose answer is a change to a project, and whose score is a command."""
