"""What a learner's or a scorer's function can be given."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

_ANY_KEYWORD = "**"


def defaults_of(function: Callable[..., Any]) -> Mapping[str, Any]:
    """Return a function's parameters, in order, with their defaults."""
    return {
        _ANY_KEYWORD if each.kind is each.VAR_KEYWORD else each.name: each.default
        for each in inspect.signature(function).parameters.values()
    }


def takes_weights(function: Callable[..., Any]) -> bool:
    return not defaults_of(function).keys().isdisjoint(("sample_weight", _ANY_KEYWORD))
