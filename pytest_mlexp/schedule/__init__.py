"""Who fits which fold, and when."""
