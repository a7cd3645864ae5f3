"""The private parts of Python, pytest, pandas and scikit-learn that fingerprints read."""

import ast
import dis
import gc
import sys
from functools import reduce
from importlib import import_module
from operator import getitem
from typing import Any

# Where `set_output` and `set_fit_request` leave their settings on an estimator.
ESTIMATOR_SETTINGS = {
    "_sklearn_output_config": "set_output",
    "_metadata_request": "metadata requests",
}
REQUESTS_MODULE = "sklearn.utils._metadata_requests"
REWRITE_MARK = "@pytest_ar"  # a global name in all code whose assertions pytest has rewritten


def cache_entries(function: Any) -> list[object]:
    """Return the arguments and results in an `lru_cache`, which only `gc` can list."""
    if not function.cache_info().currsize:
        return []
    held = gc.get_referents(function)
    table = next(
        each for each in reversed(held) if type(each) is dict and each is not vars(function)
    )
    if function.cache_info().maxsize is None:
        return [part for entry in table.items() for part in entry]
    # A bounded cache lists each entry's key, result and link type before its own parts.
    start = next(index for index, each in enumerate(held) if each is not type(function))
    triples = held[start : start + 3 * len(table)]
    return [each for index, each in enumerate(triples) if index % 3 != 2]


def changed_pandas_options(*, display: bool) -> dict[str, object]:
    """Return the options that differ from their defaults: those for display, or the rest."""
    # The public way to list the options is slow, warns of deprecated ones and has no defaults.
    options = import_module("pandas._config.config")
    return {
        name: value
        for name, option in options._registered_options.items()
        if name.startswith(("display.", "styler.", "plotting.")) == display
        and (value := reduce(getitem, name.split("."), options._global_config)) != option.defval
    }


def rewrite_asserts(tree: ast.Module, source: bytes, file: str) -> None:
    """Rewrite a module's assertions in place, as the running pytest did."""
    sys.modules["_pytest.assertion.rewrite"].rewrite_asserts(tree, source, file)


def exception_table(bytecode: dis.Bytecode) -> list[Any]:
    """Return the `start`, `end` and `target` offsets of each stretch that has a handler."""
    return bytecode.exception_entries  # type: ignore[attr-defined]
