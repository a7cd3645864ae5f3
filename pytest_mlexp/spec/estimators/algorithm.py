"""An estimator's kind and parameters, with or without scikit-learn's base class."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from pytest_mlexp.data.describe import preview
from pytest_mlexp.data.table import TaskKind
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import Examined, Fingerprint, examine, fingerprint
from pytest_mlexp.records import Level
from pytest_mlexp.secrecy import redact
from pytest_mlexp.spec.estimators.boosters import Validated
from pytest_mlexp.spec.estimators.components import tags_of, thawed
from pytest_mlexp.spec.estimators.description import as_call
from pytest_mlexp.spec.estimators.seeds import is_named_step
from pytest_mlexp.spec.estimators.unfitted import unfitted_copy
from pytest_mlexp.spec.levels import to_level

_TASKS: dict[str | None, TaskKind] = {"classifier": "classification", "regressor": "regression"}


@dataclass(eq=False)
class Algorithm:
    """A private, unfitted copy of an estimator, a frozen model, or a function for trials."""

    estimator: Any
    examined: Examined
    _used_keys: set[str | None] = field(default_factory=set, init=False)

    @classmethod
    def of(cls, estimator: Any) -> Algorithm:
        examined = examine(estimator)
        if isinstance(estimator, Validated):
            examined = _under_users_names(examined)
        return cls(estimator, examined)

    def is_unchanged(self) -> bool:
        return fingerprint(self.estimator).key in {self.fingerprint.key, *self._used_keys}

    def accept_state(self) -> None:
        """Accept what predicting did to a fitted model, as a network's `eval()` does."""
        self._used_keys.add(fingerprint(self.estimator).key)

    @property
    def fingerprint(self) -> Fingerprint:
        return self.examined.fingerprint

    @cached_property
    def parameters(self) -> Mapping[str, Level]:
        estimator = self._given
        if isinstance(estimator, partial):
            given = estimator.keywords
        elif hasattr(estimator, "get_params"):
            given = estimator.get_params(deep=True)
        else:
            given = getattr(estimator, "__dict__", {})
        if isinstance(self.estimator, Validated):
            given = {**given, "validation": self.estimator.share}
        return {name: _stored(name, value) for name, value in given.items() if name[:1] != "_"}

    @property
    def description(self) -> str:
        call = as_call(self._given)
        if isinstance(self.estimator, Validated):
            return f"{call}, validation={self.estimator.share}"
        return call

    @property
    def qualified_name(self) -> str:
        named = self._given.func if isinstance(self._given, partial) else thawed(self._given)
        named = named if inspect.isroutine(named) else type(named)
        return f"{named.__module__}.{named.__qualname__}"

    @property
    def _given(self) -> Any:
        return self.estimator.estimator if isinstance(self.estimator, Validated) else self.estimator


def _under_users_names(examined: Examined) -> Examined:
    """Name the parameters as the user knows them, without those of our `Validated` around them."""
    names = {"parameter:share": "parameter:validation"}
    ingredients = {
        names.get(name, name.replace("parameter:estimator__", "parameter:", 1)): text
        for name, text in examined.fingerprint.ingredients.items()
        if name != "parameter:estimator"
    }
    return examined._replace(fingerprint=replace(examined.fingerprint, ingredients=ingredients))


def _stored(name: str, value: Any) -> Level:
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value).__name__  # its own parameters are listed beside it
    if isinstance(value, list) and value and all(is_named_step(item) for item in value):
        return ", ".join(item[0] for item in value)
    level = to_level(value)
    return redact(name, level) if isinstance(level, str) else level


def task_of(estimator: Any) -> TaskKind | None:
    tags = tags_of(estimator)
    return _TASKS.get(tags.estimator_type if tags else getattr(estimator, "_estimator_type", None))


def is_supervised(estimator: Any) -> bool:
    tags = tags_of(estimator)
    return not tags or tags.estimator_type is None or tags.estimator_type in _TASKS


def is_pairwise(estimator: Any) -> bool:
    tags = tags_of(estimator)
    return bool(tags and tags.input_tags.pairwise)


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
