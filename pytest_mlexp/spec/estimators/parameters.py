"""Finding and setting an estimator's parameter by its full or bare name."""

from __future__ import annotations

from typing import Any

from pytest_mlexp.data.describe import preview
from pytest_mlexp.errors import UsageError
from pytest_mlexp.spec.estimators.unfitted import unfitted_copy


def set_parameter(estimator: Any, name: str, value: Any) -> Any:
    """Set the parameter that a full or bare name means, in place, and return the estimator."""
    path, value = find_parameter(estimator, name), unfitted_copy(name, value)
    if hasattr(estimator, "set_params"):
        estimator.set_params(**{path: value})
    else:
        setattr(estimator, path, value)
    return estimator


def find_parameter(estimator: Any, name: str) -> str:
    """Return the full name of the one parameter that a name can mean."""
    known = estimator.get_params() if hasattr(estimator, "get_params") else vars(estimator)
    matches = [name] if name in known else [path for path in known if path.endswith(f"__{name}")]
    if len(matches) == 1:
        return matches[0]
    kind = type(estimator).__name__
    if matches:
        raise UsageError(f"In this {kind}, {name!r} could be {preview(matches)}. Name one in full.")
    raise UsageError(f"{kind} has no parameter {name!r}. It has {preview(sorted(known), 40)}.")
