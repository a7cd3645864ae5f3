"""A verdict's text."""
