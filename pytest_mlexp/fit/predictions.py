"""The names of a fold's predictions, and keeping them as bytes that are no pickle."""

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
