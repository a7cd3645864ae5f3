"""An exception as text that may be stored: without secrets, and without cells of the data."""

from __future__ import annotations

import re
import traceback
from contextlib import suppress
from typing import Any

from pytest_mlexp.data.describe import describe
from pytest_mlexp.data.guards.masking import without_cells
from pytest_mlexp.data.table import Table
from pytest_mlexp.secrecy import conceal, scrub

_FRAMES = re.compile(r'(^(?:Traceback \(most .*|  File ".*(?:\n    .*)*)$)', re.MULTILINE)
# How NumPy, pandas, scikit-learn and the boosting libraries refuse words and dates.
_NEEDS_NUMBERS = re.compile(
    r"(could not|cannot) (convert|cast) .* to (float|numeric)|dtypes .*must be int|non-numeric"
    r"|could not be promoted|float\(\) argument|is not in +cat_features|operand type.*'str'",
    re.IGNORECASE,
)


def learn_secrets(code: Any) -> None:
    """Meet the secrets in a job from another process, so that its messages lose them here too."""
    if isinstance(code, list | tuple):
        for part in code:
            learn_secrets(part)
        return
    with suppress(Exception):  # describing an object runs its own code
        conceal(describe(code.get_params(deep=True) if hasattr(code, "get_params") else code))


def describe_failure(error: BaseException | None, table: Table | None) -> str:
    """Return the traceback of an error that was raised while this data was in use."""
    parts = _FRAMES.split(scrub("".join(traceback.format_exception(error))))
    parts[::2] = [without_cells(message, table) for message in parts[::2]]
    return "".join(parts)


def encoding_hint(error: BaseException, X: Any) -> str | None:
    """Return advice for a learner's error, if that is about columns which are not numbers."""
    words = list(X.select_dtypes(exclude=["number", "bool"])) if hasattr(X, "columns") else []
    if not words or not _NEEDS_NUMBERS.search(str(error)):
        return None
    return (
        f"Columns such as {words[0]!r} are not numbers, and nothing is encoded for you. If the "
        "learner needs numbers, put it in a pipeline after an encoder such as OneHotEncoder."
    )
