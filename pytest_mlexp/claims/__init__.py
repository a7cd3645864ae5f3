"""Deciding claims: from results to samples, to statistical tests, to a verdict's text."""
