"""An estimator written as a call, with only the settings that differ from the defaults."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from pytest_mlexp.data.describe import describe
from pytest_mlexp.secrecy import redact


def as_call(estimator: Any) -> str:
    """Describe an estimator or a function. Secrets are hidden as in its stored parameters."""
    if isinstance(estimator, partial):  # first, since from Python 3.14 on it counts as a routine
        return _call(describe(estimator.func), estimator.keywords)
    if inspect.isroutine(estimator):
        return str(estimator.__name__)
    if hasattr(estimator, "get_params"):
        given = estimator.get_params(deep=False)
    else:
        given = getattr(estimator, "__dict__", {})
    kind: type = type(estimator)
    defaults = _defaults(kind)
    changed = {
        name: value
        for name, value in given.items()
        if not name.startswith("_")
        and not name.endswith("_")
        and not _is_same(value, defaults.get(name))
    }
    return _call(kind.__name__, changed)


@lru_cache(maxsize=256)
def _defaults(kind: type) -> dict[str, Any]:
    # XGBoost's classes take **kwargs, and leave the defaults to their base classes.
    return {
        name: parameter.default
        for base in reversed(kind.__mro__)
        if inspect.isfunction(constructor := vars(base).get("__init__"))
        for name, parameter in inspect.signature(constructor).parameters.items()
    }


def _is_same(value: Any, default: Any) -> bool:
    # `==` would take True for 1, and NaN for a change.
    return value is default or (type(value) is type(default) and repr(value) == repr(default))


def _call(name: str, keywords: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={_text(key, value)}' for key, value in keywords.items())})"


def _text(name: str, value: Any) -> str:
    if hasattr(value, "get_params") and not isinstance(value, type):
        return as_call(value)
    if isinstance(value, list | tuple):
        items = ", ".join(_text(name, item) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, str):
        return repr(redact(name, value))
    if value is None or isinstance(value, int | float):
        return describe(value)
    return redact(name, describe(value))
