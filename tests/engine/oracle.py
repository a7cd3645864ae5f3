from tests.fit.oracle import cross_validated, seeded, values  # noqa: F401
