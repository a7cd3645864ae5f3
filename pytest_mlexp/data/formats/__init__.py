"""Readers of files and of OpenML."""
