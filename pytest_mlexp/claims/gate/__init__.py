"""The regression gate and its baseline files."""
