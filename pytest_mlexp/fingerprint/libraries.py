"""What is known of libraries' habits. One that is not listed here is assumed to read anything."""

import re
from collections.abc import Iterator, Set
from functools import cache

from pytest_mlexp.fingerprint.origins import OWN, STANDARD, Library, is_compiled, requirements

# What a piece of code mentions: libraries, their top-level modules, attributes and strings.
Mentions = Set[Library | str]

# Estimators from these follow from their parameters and data, and need no spot check.
PLAIN = frozenset(
    """catboost imbalanced-learn joblib lightgbm numpy pandas scikit-learn scipy threadpoolctl
    xgboost xgboost-cpu""".split()  # noqa: SIM905
) | {STANDARD.name, OWN.name}
# These open files through Python, where that is seen, except as `_UNSEEN_CALLS` says.
FAMILIAR = PLAIN | frozenset(
    """charset-normalizer markupsafe matplotlib msgpack numba optuna orjson pillow polars pydantic
    pydantic-core pytest pyyaml regex statsmodels torch wrapt xxhash""".split()  # noqa: SIM905
)
# These evaluate strings in their caller's namespace.
FORMULA_LIBRARIES = frozenset({"formulae", "formulaic", "patsy"})

_UNSEEN_CALLS = {
    "catboost": "load_model",
    "ctypes": "ctypes",
    "lightgbm": "model_file",
    "nt": "_path_(exists|isfile|isdir)",  # `from os.path import exists` on Windows
    "numpy": "load_library",
    "optuna": "storage",
    "pandas": "HDFStore|read_(parquet|feather|orc|hdf|iceberg|spss|sql(_query|_table)?)",
    "pkgutil": "resolve_name",
    "polars": "sql|SQLContext|(read|scan)_"
    "(avro|csv|database|delta|excel|iceberg|ipc|json|lines|ndjson|ods|parquet|pyarrow)\\w*",
    "pydoc": "locate",
    "scipy": "mmread",
    "torch": "jit|from_file|load_library|cpp_extension",
    "xgboost": "load_model|model_file",
}


def unseen_readers(suspect: Mentions, everything: Mentions) -> Iterator[str]:
    """Name the libraries and functions in `suspect` that can read files without Python's help."""
    for each in suspect:
        if isinstance(each, Library) and _reads_unseen(each):
            yield each.name
    for module in _UNSEEN_CALLS.keys() & everything:
        pattern = re.compile(_UNSEEN_CALLS[module])
        for each in suspect:
            if isinstance(each, str) and pattern.fullmatch(each):
                yield module if each == module else f"{each} from {module}"


@cache
def _reads_unseen(library: Library) -> bool:
    found = [library]
    for each in found:
        if each.name not in FAMILIAR:
            if is_compiled(each):
                return True
            found += [required for required in requirements(each) if required not in found]
    return False
