"""A quick look at the environment, for callers that cache what they derive from it."""

import os
from collections.abc import Hashable

# pytest sets this in every test. Python keeps the names as bytes, except on Windows.
_EACH_TEST = "PYTEST_CURRENT_TEST" if os.name == "nt" else b"PYTEST_CURRENT_TEST"


def environment_version() -> Hashable:
    """Return a value that changes whenever a variable does, apart from pytest's current test."""
    # The private, undecoded mapping is twenty times quicker to read than os.environ.
    return tuple({**vars(os.environ)["_data"], _EACH_TEST: None}.items())
