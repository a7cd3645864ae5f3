"""Where a dataset's content comes from, and when it may be remembered."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Protocol, get_args

import numpy as np

from pytest_mlexp.data.describe import describe, describe_call, preview
from pytest_mlexp.data.generator import make_concept
from pytest_mlexp.data.table import TaskKind
from pytest_mlexp.data.validation import Content
from pytest_mlexp.errors import DataError
from pytest_mlexp.hashing import derive_seed
from pytest_mlexp.randomness import globals_restored, seed_globals
from pytest_mlexp.secrecy import conceal

BundledName = Literal["breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine"]
_BUNDLED = get_args(BundledName)
_BUNDLED_REGRESSIONS = ("diabetes", "linnerud")


class DataSource(Protocol):
    """Where a dataset is read from. A result with a recipe is read once and then cached."""

    def read(self, seed: int) -> Content:
        """Return the content under this root seed."""

    def recipe(self, seed: int) -> Hashable | None:
        """Return all that decides the content, or None if it must be read every time."""


@dataclass(frozen=True)
class InMemory:
    """Arrays or frames that the user holds."""

    content: Content

    def read(self, seed: int) -> Content:
        return self.content

    def recipe(self, seed: int) -> None:
        """Return None: the user may change the arrays in place."""


@dataclass(frozen=True)
class Bundled:
    """One of the small datasets that come with scikit-learn."""

    name: BundledName

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise DataError(
                f'from_sklearn takes a name, such as "iris", not a {type(self.name).__name__}. '
                "Give a loader to Dataset.from_function, or arrays to Dataset."
            )
        if self.name not in _BUNDLED:
            raise DataError(
                f"scikit-learn bundles no dataset called {self.name!r}. Choose from "
                f"{preview(_BUNDLED)}, or use Dataset.from_function with another loader."
            )

    def read(self, seed: int) -> Content:
        from sklearn import datasets

        X, y = getattr(datasets, f"load_{self.name}")(return_X_y=True)
        task: TaskKind = "regression" if self.name in _BUNDLED_REGRESSIONS else "classification"
        return Content(X=X, y=y, task=task)

    def recipe(self, seed: int) -> Hashable:
        return self


class Generated:
    """The result of a loader or generator. `draw` numbers the points of a sweep."""

    def __init__(
        self, function: Callable[..., Any], arguments: Mapping[str, Any], draw: int | None = None
    ) -> None:
        self._function = function
        self._arguments = dict(arguments)
        parameters = check_arguments(function, arguments)
        bound = function.keywords if isinstance(function, partial) else {}
        given = {**bound, **arguments}.get("random_state") is not None
        self._wants_seed = "random_state" in parameters and not given
        name = describe(function)
        call = describe_call(name, arguments) if arguments else name
        self.call = conceal(call)
        # Only a seed is made of this, and no variable of the environment may change a seed.
        self._label = call if draw is None else draw

    def read(self, seed: int) -> Content:
        seed = derive_seed(seed, "dataset", self._label)
        arguments = dict(self._arguments)
        if self._wants_seed:
            arguments["random_state"] = seed
        elif "random_state" in arguments:
            # A generator object would move on, and give other data to the next test.
            arguments["random_state"] = copy.deepcopy(arguments["random_state"])
        with globals_restored():
            seed_globals(seed)
            content = _unpack(self._function(**arguments), self.call)
        if self._function is make_concept:  # one nominal feature may rightly decide its class
            return replace(content, allow=frozenset({"target_in_features"}))
        return content

    def recipe(self, seed: int) -> Hashable | None:
        """Remember library generators only: a user's loader may read anything."""
        if _is_library_generator(self._function) and _is_plain(list(self._arguments.values())):
            return self._function, repr(self._arguments), self._label, seed
        return None


def check_arguments(function: Any, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Refuse a call that would fail for its arguments, and return the function's parameters."""
    if not callable(function):
        raise DataError(
            f"Expected a function that returns X, y, but got a {type(function).__name__}. "
            "Pass the function itself, without calling it."
        )
    signature = inspect.signature(function)
    seed = {"random_state": 0} if "random_state" in signature.parameters else {}
    try:
        signature.bind(**{**seed, **arguments})
    except TypeError as error:
        raise DataError(
            f"Cannot call {describe(function)}: {error}. Its parameters are "
            f"{preview(signature.parameters, 30) or 'none'}."
        ) from None
    return signature.parameters


def _unpack(result: Any, call: str) -> Content:
    if isinstance(result, tuple | list) and len(result) == 2:
        return Content(X=result[0], y=result[1])
    if isinstance(result, Mapping) and {"data", "target"} <= result.keys():
        return Content(
            X=result["data"],
            y=result["target"],
            groups=result.get("groups"),
            sample_weight=result.get("sample_weight"),
            meta=result.get("meta"),
        )
    size = f" of {len(result)} items" if isinstance(result, tuple | list) else ""
    raise DataError(
        f"{call} returned a {type(result).__name__}{size}. Return X, y, or a dict with 'data', "
        "'target' and optionally 'groups', 'sample_weight' and 'meta'."
    )


def _is_library_generator(function: Any) -> bool:
    module = getattr(function, "__module__", None) or ""
    if not module.startswith("sklearn.datasets."):
        return function is make_concept
    # A user's wrapper copies the module and name, but is not the function found there.
    name = function.__name__
    return name.startswith(("make_", "fetch_")) and (
        getattr(inspect.getmodule(function), name, None) is function
    )


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | np.number)
