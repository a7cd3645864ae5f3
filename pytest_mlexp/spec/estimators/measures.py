"""The built-in metrics that scikit-learn lacks, and telling which functions measure time."""

from __future__ import annotations

import time
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import precision_recall_curve

from pytest_mlexp.data.table import take_rows

_BINS = 10
_TIMED_ROWS = 200
_CLOCKS = frozenset(
    ["perf_counter", "perf_counter_ns", "process_time", "process_time_ns", "monotonic", "timeit"]
)


def calibration_error(
    y: NDArray[Any],
    probabilities: NDArray[Any],
    *,
    pos_label: object = None,
    labels: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean gap between confidence and outcome, over ten bins of equal width.

    The confidence is the positive class's probability or, of more classes, the largest.
    """
    if probabilities.ndim == 1:
        confidence, outcome = probabilities, y == (labels[-1] if pos_label is None else pos_label)
    else:
        confidence, outcome = probabilities.max(axis=1), y == labels[probabilities.argmax(axis=1)]
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
    bins = np.linspace(0, 1, _BINS + 1)[1:-1].searchsorted(confidence)
    gaps = np.bincount(bins, weights * (outcome - confidence))
    return float(np.abs(gaps).sum() / weights.sum())


def recall_at_precision(
    y: NDArray[Any],
    scores: NDArray[Any],
    *,
    precision: float,
    pos_label: object = 1,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the highest recall of any threshold that reaches a precision, or 0 if none does."""
    if not (y == pos_label).any():
        return np.nan
    precisions, recalls, _ = precision_recall_curve(
        y == pos_label, scores, sample_weight=sample_weight
    )
    return float(recalls[precisions >= precision].max())


def model_size(model: Any, X: Any, y: Any) -> int:
    """Return the length of the model's pickle, in bytes."""
    return len(cloudpickle.dumps(model))


def latency(model: Any, X: Any, y: Any, *, percentile: int) -> float:
    """Return a percentile of the seconds that `predict` takes on a single row."""
    positions = np.linspace(0, len(y) - 1, _TIMED_ROWS).astype(np.intp)
    seconds = []
    for position in [0, *positions]:
        row = take_rows(X, np.array([position]))
        started = time.perf_counter()
        model.predict(row)
        seconds.append(time.perf_counter() - started)
    return float(np.percentile(seconds[1:], percentile))  # the first call warms up


def reads_clock(function: object) -> bool:
    """Say whether a function, or one of its own module that it calls, uses `time` or `timeit`."""
    pending = [function] if isinstance(function, FunctionType) else []
    for each in pending:
        names = set(_names_in(each.__code__))
        used = [each.__globals__[name] for name in names & each.__globals__.keys()]
        if names & _CLOCKS or any(value is time or value is time.time for value in used):
            return True
        helpers = [value for value in used if isinstance(value, FunctionType)]
        pending += [f for f in helpers if f.__module__ == each.__module__ and f not in pending]
    return False


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
