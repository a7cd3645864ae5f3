"""Which estimators and splitters need a seed, and which seed each gets."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from pytest_mlexp.hashing import derive_seed
from pytest_mlexp.spec.estimators.components import is_catboost

# Not a decorator on fit_seed, whose signature an editor could then no longer show.
_derive_seed = lru_cache(maxsize=4096)(derive_seed)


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


def is_named_step(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) > 1 and isinstance(item[0], str)
