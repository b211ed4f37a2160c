"""The state folder: where it is, its database and its plain files."""
