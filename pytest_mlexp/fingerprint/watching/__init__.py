"""What a fit reads while it runs: files, variables and settings."""
