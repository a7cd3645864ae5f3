"""Calling a fitted model's response methods, such as `predict` and `predict_proba`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.fit import clock
from pytest_mlexp.fit.job import Fit
from pytest_mlexp.fit.predictions import HARD_VOTES, not_offered, response_name
from pytest_mlexp.fit.shortcuts.answers import answering_once
from pytest_mlexp.fit.shortcuts.stages import Stage, copied
from pytest_mlexp.records import Part
from pytest_mlexp.spec.problem import Problem


class WantedResponses(NamedTuple):
    """The response methods to call on one part of a fold, besides `predict`."""

    required: list[tuple[str, ...]]  # of each tuple, the first that the model offers
    optional: list[str]


def respond(
    model: Any,
    fit: Fit,
    part: Part,
    stage: Stage,
    wanted: WantedResponses,
    problem: Problem,
    *,
    shares_rows: bool,
) -> None:
    """Add a model's responses on one part to `fit`. With `shares_rows`, others need the stage."""
    methods, lacking = _choose(model, wanted)
    fit.kinds += [not_offered(response_name(part, method)) for method in lacking]
    X, rows, several = stage.inputs[part], len(fit.truth[part].y), len(methods) > 1
    latest = [X]
    with answering_once(model, latest) if several else nullcontext():
        for method, required in methods.items():
            started = clock.wall()
            if several or shares_rows:
                latest[0] = copied(X)  # a model with copy=False in it overwrites them
            try:
                values = _predict(model, method, latest[0], rows, problem)
            except Exception:
                if required:
                    raise
                continue  # nothing needs it yet; whatever does will refit and see why
            fit.arrays[response_name(part, method)] = values
            fit.kinds.append(response_name(part, method))
            if part == "test" and method == "predict":
                fit.predict_time = stage.predict_time + clock.wall() - started


def _choose(model: Any, wanted: WantedResponses) -> tuple[dict[str, bool], Iterable[str]]:
    """Return the methods to call, with whether each is required, and those that it lacks."""
    offered, lacking = {"predict": True}, []
    for choice in wanted.required:
        for method in choice:
            if method in offered or _offers(model, method):
                offered[method] = True
                break
            lacking.append(method)
        else:
            raise AttributeError(
                f"{type(model).__name__} has no {' or '.join(choice)}. Choose a metric that "
                "needs only labels, or a model that gives such scores."
            )
    for method in wanted.optional:
        with suppress(Exception):  # a property that refuses
            if _offers(model, method):
                offered.setdefault(method, False)
            else:
                lacking.append(method)
    return offered, dict.fromkeys(lacking)


def _offers(model: Any, method: str) -> bool:
    if method == HARD_VOTES:
        return getattr(model, "voting", None) == "hard" and hasattr(model, "le_")
    return hasattr(model, method)


def _predict(model: Any, method: str, X: Any, rows: int, problem: Problem) -> NDArray[Any]:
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
