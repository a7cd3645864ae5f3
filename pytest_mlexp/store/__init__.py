"""The results database, on SQLite or PostgreSQL. It holds no pickles and needs no NumPy."""

from pytest_mlexp.store.store import Store
from pytest_mlexp.store.tables.history import PastClaim, RunRow

__all__ = ["PastClaim", "RunRow", "Store"]
