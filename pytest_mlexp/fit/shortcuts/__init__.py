"""Ways to do less work for the same scores."""
