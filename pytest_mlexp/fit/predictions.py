"""Taking predictions from a model, and keeping them as bytes that are no pickle."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.records import Part
from pytest_mlexp.spec.problem import Problem

Arrays = dict[str, NDArray[Any]]

RESPONSE_METHODS = ("predict", "predict_proba", "decision_function")
HARD_VOTES = "hard_votes"  # no method of any model: the share of a VotingClassifier's votes
RTOL, ATOL = 1e-7, 1e-10


def response_name(part: Part, method: str) -> str:
    """Return the name under which a fold keeps what a response method gave on one part."""
    return method if part == "test" else f"train:{method}"


def not_offered(response: str) -> str:
    """Return what a fold lists for a response that its model was asked for and lacks."""
    return f"-{response}"


def best_response(kept: Iterable[str], part: Part, methods: Iterable[str]) -> str | None:
    """Return the response of the first method that the model offers, if the fold kept it."""
    for method in methods:
        response = response_name(part, method)
        if response in kept:
            return response
        if not_offered(response) not in kept:
            return None
    return None


def offers(model: Any, method: str) -> bool:
    if method == HARD_VOTES:
        return getattr(model, "voting", None) == "hard" and hasattr(model, "le_")
    return hasattr(model, method)


def predict(model: Any, method: str, X: Any, rows: int, problem: Problem) -> NDArray[Any]:
    """Call a response method. Return labels as codes, and scores with a column for each class."""
    output = _hard_votes(model, X) if method == HARD_VOTES else getattr(model, method)(X)
    if isinstance(output, list) and method != "predict" and problem.y.ndim == 2:
        output = np.column_stack([label[:, -1] for label in output])
    values = np.asarray(output.toarray() if hasattr(output, "toarray") else output)
    if method == "predict":
        if problem.y.ndim == 1 and values.shape == (rows, 1):
            values = values[:, 0]
        if values.shape != (rows, *problem.y.shape[1:]):
            raise ValueError(f"predict returned the shape {values.shape} for {rows} rows.")
    if problem.classes is None:
        return values.astype(float) if values.dtype == object else values
    if method == "predict":
        return problem.encode(values).astype(np.min_scalar_type(len(problem.classes)))
    return _align(values, getattr(model, "classes_", problem.classes), method, problem)


def _hard_votes(model: Any, X: Any) -> NDArray[np.float64]:
    ballots = model.transform(X)[:, :, None] == np.arange(len(model.classes_))
    weights = model.weights and [
        weight
        for (_, member), weight in zip(model.estimators, model.weights, strict=True)
        if member != "drop"
    ]
    return np.average(ballots, axis=1, weights=weights)


def _align(values: NDArray[Any], known: Any, method: str, problem: Problem) -> NDArray[Any]:
    assert problem.classes is not None
    if values.dtype.kind != "f":
        values = values.astype(float)
    if values.ndim == 1 and method == "predict_proba":
        values = np.column_stack([1 - values, values])
    if values.ndim == 2 and values.shape[1] < len(known) and method == "predict_proba":
        raise ValueError(
            f"predict_proba gave {values.shape[1]} columns for {len(known)} classes. Set classes_ "
            "in fit, so that they can be matched where a training part lacks a class."
        )
    if np.array_equal(known, problem.classes):
        return values
    if values.ndim == 1:
        if len(problem.classes) == 2:
            return values if problem.encode(known)[-1] else -values
        values = np.column_stack([-values, values])
    # A class that the training part lacked can never be chosen.
    absent = np.finfo(values.dtype).min if method == "decision_function" else 0
    aligned = np.full((len(values), len(problem.classes)), absent, dtype=values.dtype)
    aligned[:, problem.encode(known)] = values
    return aligned


def encode(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    layout = [(response, values.dtype, values.shape) for response, values in arrays.items()]
    body = b"".join([values.tobytes() for values in arrays.values()])
    # Probabilities of trees shrink fifty times; for most others trying would only cost time.
    packed = len(body) > 4096 and len(zlib.compress(body[-1024:], 1)) < 300
    return _head(packed, *layout) + (zlib.compress(body, 1) if packed else body)


@lru_cache(maxsize=256)
def _head(packed: bool, *layout: tuple[str, np.dtype[Any], tuple[int, ...]]) -> bytes:
    header = [(response, dtype.str, shape) for response, dtype, shape in layout]
    return json.dumps([packed, header]).encode() + b"\n"


def decode(blob: bytes) -> Arrays:
    head, _, body = blob.partition(b"\n")
    packed, header = json.loads(head)
    if packed:
        body = zlib.decompress(body)
    arrays, offset = {}, 0
    for response, dtype, shape in header:
        arrays[response] = np.frombuffer(body, dtype, math.prod(shape), offset).reshape(shape)
        offset += arrays[response].nbytes
    return arrays


def agree(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Say whether two fits gave the same, within the tolerance, wherever both gave something."""
    return all(_same(np.asarray(old[name]), np.asarray(new[name])) for name in old.keys() & new)


def _same(old: NDArray[Any], new: NDArray[Any]) -> bool:
    if old.shape != new.shape or old.dtype.kind != "f":
        return np.array_equal(old, new)
    # The absolute part shrinks with the values, or any two tiny targets would agree.
    scale = min(1.0, float(np.abs(old[np.isfinite(old)]).max(initial=0)))
    return bool(np.allclose(old, new, rtol=RTOL, atol=ATOL * scale, equal_nan=True))
