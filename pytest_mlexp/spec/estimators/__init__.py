"""Users' estimators: copying them, seeding them, and what their `fit` is given."""
