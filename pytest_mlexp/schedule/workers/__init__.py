"""The places where a fold can be fitted."""
