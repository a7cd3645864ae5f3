"""Checks of what goes into a claim."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from pytest_mlexp.errors import UsageError


def as_number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise UsageError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def as_margin(value: Any, name: str = "margin") -> float:
    margin = as_number(value, name)
    if margin < 0:
        raise UsageError(
            f"{name}={value!r} is negative. Give its size alone: the metric's direction is known."
        )
    return margin


def require_alpha(alpha: Any) -> None:
    if not 0 < as_number(alpha, "alpha") < 0.5:
        raise UsageError(f"alpha is an error rate between 0 and 0.5, such as 0.05, not {alpha!r}.")
