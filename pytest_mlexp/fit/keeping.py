"""What `keep` takes from each fitted model, as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.hashing import digest, unique_key
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.secrecy import redact_level
from pytest_mlexp.spec.levels import RESERVED_COLUMNS
from pytest_mlexp.spec.metrics import Scorer

Keep = Mapping[str, Callable[[Any], object]]


@dataclass(frozen=True, kw_only=True)
class Keeper(Scorer):
    """A function of the fitted model. It is keyed, sent and reused as such a scorer is."""

    def read(self, model: Any) -> str:
        return json.dumps(_plain(self.given(model), self.record.name), allow_nan=False)


def keepers_of(keep: Keep | None) -> tuple[Keeper, ...]:
    if keep is None:
        return ()
    if not isinstance(keep, Mapping) or not all(
        isinstance(name, str) and callable(function) for name, function in keep.items()
    ):
        raise UsageError(
            f"keep={keep!r} is not understood. Give a mapping of names to functions of the "
            'fitted model, such as {"best": lambda model: model.best_params_}.'
        )
    return tuple(_keeper(name, function) for name, function in keep.items())


def _keeper(name: str, function: Callable[[Any], object]) -> Keeper:
    if name in RESERVED_COLUMNS:
        raise UsageError(f"keep has {name!r}, a column of every result. Choose another name.")
    found = fingerprint(function)
    return Keeper(
        record=MetricSpec(key=digest("keep", name, found.key or unique_key()), name=name),
        function=function,
        given=function,
        modules=found.modules,
        fingerprint_key=found.key,
    )


def _plain(value: Any, name: str) -> object:
    """Return builtins that JSON can hold. `name` is the key that the value stands under."""
    if hasattr(value, "to_dict"):
        value = value.to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item, str(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, name) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str):
        return redact_level(name, value)
    if value is None or isinstance(value, int):
        return value
    raise TypeError(
        f"keep got a {type(value).__name__} for {name!r}, which is no JSON data. Return numbers, "
        "text, lists, dicts or arrays; repr() turns anything else into text."
    )
