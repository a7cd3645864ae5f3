"""Which estimators and splitters need a seed, and which seed each gets."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from typing import Any

from pytest_mlexp.hashing import derive_seed
from pytest_mlexp.spec.estimators.boosters import Validated
from pytest_mlexp.spec.estimators.components import BOOSTERS, is_catboost, is_frozen

SEED_NAMES = ("random_state", "random_seed", "seed")
# Not a decorator on fit_seed, whose signature an editor could then no longer show.
_derive_seed = lru_cache(maxsize=4096)(derive_seed)


class Seed(Enum):
    """Stands in a parameter that is not called random_state, until each fold fills it in."""

    OPEN = "open"


def fit_seed(root: int, repeat: int, fold: int, path: str = "random_state") -> int:
    """Return the seed that an unseeded parameter gets in one fold.

    With it, a fold can be fitted again in plain scikit-learn.

    Parameters
    ----------
    root : int
        The run's root seed.
    repeat, fold : int
        The split's numbers, as in the columns of ``results.frame()``.
    path : str
        The parameter's scikit-learn name, such as "clf__random_state". The global generators
        of NumPy and `random` get the seed of the path "global".

    Returns
    -------
    int
        A seed that depends on nothing but the arguments.

    Examples
    --------
    >>> fit_seed(0, repeat=0, fold=3) == fit_seed(0, 0, 3, "random_state")
    True
    """
    return _derive_seed(int(root), "fit", int(repeat), int(fold), path)


def is_unseeded(component: Any) -> bool:
    """Say whether an estimator or a splitter has a seed for us to fill."""
    if is_catboost(component):  # it keeps only the parameters that were given, and defaults to 0
        given = component.get_params()
        return given.get("random_seed") is None and given.get("random_state") is None
    settings = getattr(component, "__dict__", {})
    # KFold refuses a seed that it would not use, and so does whatever hands its own to KFold.
    ordered = settings.get("shuffle") is False and (hasattr(component, "split") or "cv" in settings)
    return settings.get("random_state", 0) is None and not ordered


def open_seeds(component: Any) -> list[str]:
    """Return the parameters of an estimator or a splitter that each fold is to fill in."""
    settings = getattr(component, "__dict__", {})
    opened = [name for name in SEED_NAMES if settings.get(name) is Seed.OPEN]
    return ["random_state", *opened] if is_unseeded(component) else opened


def set_seed(component: Any, name: str, seed: int) -> None:
    if is_catboost(component):  # it refuses to have both of its names for the seed
        name = name if name in component.get_params() else "random_seed"
    if _hides_parameters(component):
        component.set_params(**{name: seed})
    else:
        setattr(component, name, seed)


def release_seeds(estimator: Any) -> None:
    """Unset every seed in a private copy of an estimator, so that each fold draws its own."""
    for component, _ in seedable_parts(estimator):
        if _hides_parameters(component):
            given = component.get_params()
            component.set_params(**{name: None for name in SEED_NAMES if name in given})
        elif not is_frozen(component):
            for name in getattr(component, "__dict__", {}).keys() & SEED_NAMES:
                setattr(component, name, None if name == "random_state" else Seed.OPEN)


def _hides_parameters(component: Any) -> bool:
    """Say whether only `set_params` reaches all of its parameters, as in the boosting libraries."""
    return any(kind.__module__.partition(".")[0] in BOOSTERS for kind in type(component).__mro__)


def seedable_parts(
    value: Any, path: tuple[str, ...] = (), seen: set[int] | None = None
) -> Iterator[tuple[Any, tuple[str, ...]]]:
    """Yield the estimators and splitters in a value, with their paths. Frozen ones are not entered.

    ``get_params(deep=True)`` would miss splitters, and estimators inside grids.
    """
    seen = set() if seen is None else seen
    if value is None or isinstance(value, str | int | float | type) or id(value) in seen:
        return
    seen.add(id(value))
    inner: list[tuple[Any, tuple[str, ...]]] = []
    if isinstance(value, Validated):
        inner = [(value.estimator, path)]
    elif isinstance(value, dict):
        for index, (name, item) in enumerate(value.items()):
            inner.append((item, (*path, name if isinstance(name, str) else str(index))))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            is_step = is_named_step(item)
            inner.append(
                (item[1], (*path[:-1], item[0])) if is_step else (item, (*path, str(index)))
            )
    elif hasattr(value, "fit") or hasattr(value, "get_n_splits"):
        yield value, path
        if not is_frozen(value):
            inner = [(item, (*path, name)) for name, item in getattr(value, "__dict__", {}).items()]
    for item, own_path in inner:
        yield from seedable_parts(item, own_path, seen)


def is_named_step(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) > 1 and isinstance(item[0], str)
