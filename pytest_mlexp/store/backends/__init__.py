"""The two kinds of database."""
