"""Which stored folds serve a request, and which must be fitted."""
