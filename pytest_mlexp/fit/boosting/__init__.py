"""Fitting gradient boosting as its users write it: any labels and columns, and early stopping."""
