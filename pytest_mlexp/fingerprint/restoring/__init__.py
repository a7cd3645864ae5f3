"""Putting code and settings back as they were, for folds that are fitted later."""
