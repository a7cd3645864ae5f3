"""Guessing the estimators that the other cases of a parametrized test will evaluate.

The running case's arguments are looked for in its estimator, and a sibling's are put in their
place. A wrong guess costs time only: its folds are stored under a key that nobody asks for.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.reuse.cases import SCALARS, Case
from pytest_mlexp.spec.arguments import default_name
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.estimators.unfitted import unfitted_copy

_WHOLE = ""  # the path of the estimator itself


def guess_algorithms(case: Case, name: str, estimator: Any) -> Iterator[tuple[str, Algorithm]]:
    """Yield what each sibling would evaluate where this case evaluates `estimator`, by name."""
    paths = _paths_of_arguments(case, estimator)
    if not paths:
        return
    naming = [key for key, value in case.arguments.items() if type(value) is str and value == name]
    for sibling in case.siblings({*paths, *naming}):
        with suppress(Exception):  # the sibling will meet it too, and report it
            variant = unfitted_copy(name, estimator)
            for argument, path in paths.items():
                variant = _with_part(
                    variant, path, unfitted_copy(name, sibling.arguments[argument])
                )
            if naming:
                label = sibling.arguments[naming[0]]
            elif name == case.algorithm_name:
                label = sibling.algorithm_name
            else:
                label = default_name(variant) if name == default_name(estimator) else name
            yield label or name, Algorithm.of(variant)


def _parts(estimator: Any) -> Mapping[str, Any]:
    nested = estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}
    return {_WHOLE: estimator, **nested}


def _paths_of_arguments(case: Case, estimator: Any) -> dict[str, str]:
    """Return where in the estimator each argument has gone, for those that are found."""
    parts = _parts(estimator)
    paths = {}
    for argument, value in case.arguments.items():
        alike = {path: part for path, part in parts.items() if type(part) is type(value)}
        if type(value) in SCALARS:
            equal = [path for path, part in alike.items() if part == value]
            found = [path for path in equal if _is_no_accident(case, argument, path)]
        elif alike and hasattr(value, "fit"):
            key = fingerprint(unfitted_copy(argument, value)).key
            found = [path for path, part in alike.items() if key and fingerprint(part).key == key]
        else:
            continue
        if found:
            paths[argument] = found[0]
    return paths


def _is_no_accident(case: Case, argument: str, path: str) -> bool:
    """Say whether a parameter that equals an argument was set from it.

    With `rows` in [100, 100_000], a forest of 100 trees must not suggest one of 100,000. So the
    names must agree, or the values must have agreed in a second case.
    """
    values = case.test.coincidences[argument, path]
    values.add(case.arguments[argument])
    return len(values) > 1 or path.rpartition("__")[2] == argument


def _with_part(estimator: Any, path: str, new: Any) -> Any:
    if path == _WHOLE:
        return new
    parts = _parts(estimator)
    above, _, name = path.rpartition("__")
    owner = parts[above]
    # make_pipeline names a step after its class, and a step's name decides its seed.
    if hasattr(owner, "steps") and name == type(parts[path]).__name__.lower():
        renamed = type(new).__name__.lower(), new
        owner.steps = [renamed if step[0] == name else step for step in owner.steps]
    else:
        owner.set_params(**{name: new})
    return estimator
