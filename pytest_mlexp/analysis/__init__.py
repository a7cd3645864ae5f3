"""The analyses and figures behind the methods of Results. They work on a Selection."""
