"""The marker, and readable ids for algorithms and datasets."""

from __future__ import annotations

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import pytest

from pytest_mlexp.errors import UsageError

MARKER = (
    "mlexp(algorithms=None, datasets=None): an experiment, which runs only with --mlexp. "
    "It parametrizes the arguments `algorithm` and `dataset`."
)

# By test function, then by an estimator's identity.
_NAMES = pytest.StashKey[dict[str, dict[int, list[str]]]]()


def is_experiment(item: pytest.Item) -> bool:
    return "mlexp" in getattr(item, "fixturenames", ()) or bool(item.get_closest_marker("mlexp"))


def apply_markers(metafunc: pytest.Metafunc) -> None:
    try:
        axes = {}
        for name, value in _marker_arguments(metafunc.definition).items():
            if name[:-1] not in metafunc.fixturenames:
                raise UsageError(
                    f"Its marker has {name}=, so it must take the argument {name[:-1]!r}."
                )
            axes[name[:-1]] = _algorithms(value) if name == "algorithms" else _datasets(value)
    except UsageError as error:
        message = f"{metafunc.definition.nodeid}: {error}"
    else:
        if axes:
            _parametrize(metafunc, axes)
        return
    pytest.fail(message, pytrace=False)


def _parametrize(metafunc: pytest.Metafunc, axes: Mapping[str, Mapping[str, Any]]) -> None:
    # A dataset's tests run in a row, while its content and its transformed folds are at hand.
    cases = [names[::-1] for names in itertools.product(*list(axes.values())[::-1])]
    values = [
        [axis[name] for axis, name in zip(axes.values(), case, strict=True)] for case in cases
    ]
    metafunc.parametrize(list(axes), values, ids=["-".join(case) for case in cases])
    names = defaultdict(list)
    for name, estimator in axes.get("algorithm", {}).items():
        names[id(estimator)].append(name)
    definition = metafunc.definition
    assert definition.parent is not None
    definition.parent.stash.setdefault(_NAMES, {})[definition.name] = dict(names)


def algorithm_names(item: pytest.Item) -> dict[int, str]:
    """Return the name that the marker gave this test's algorithm, by the estimator's identity."""
    if not (isinstance(item, pytest.Function) and hasattr(item, "callspec") and item.parent):
        return {}
    identity = id(item.callspec.params.get("algorithm"))
    names = item.parent.stash.get(_NAMES, {}).get(item.originalname, {}).get(identity)
    # One estimator under two names: the longest that is in the id is this test's.
    return (
        {identity: max(names, key=lambda name: (name in item.callspec.id, len(name)))}
        if names
        else {}
    )


def readable_id(argument: str, value: object) -> str | None:
    if isinstance(value, str):
        from pytest_mlexp.secrecy import redact_level

        shown = redact_level(argument, value)
        return None if shown == value else shown
    datasets = sys.modules.get("pytest_mlexp.data.dataset")
    if datasets and isinstance(value, datasets.Dataset):
        return value.name
    if hasattr(value, "fit") and not isinstance(value, type):
        from pytest_mlexp.spec.arguments import default_name

        return default_name(value)
    return None


def _marker_arguments(item: pytest.Item) -> dict[str, Any]:
    """Merge the markers of a test, its class and its module; the closest wins."""
    given: dict[str, Any] = {}
    for marker in item.iter_markers("mlexp"):
        if marker.args or marker.kwargs.keys() - {"algorithms", "datasets"}:
            raise UsageError("The mlexp marker takes only the keywords algorithms= and datasets=.")
        for name, value in marker.kwargs.items():
            if isinstance(value, Iterable) and iter(value) is value:
                value = marker.kwargs[name] = list(value)  # type: ignore[index]
            given.setdefault(name, value)
    return {name: given[name] for name in sorted(given) if given[name] is not None}


def _algorithms(algorithms: Any) -> Mapping[str, Any]:
    from pytest_mlexp.spec.arguments import named_algorithms

    return named_algorithms(algorithms)


def _datasets(datasets: Any) -> Mapping[str, Any]:
    from pytest_mlexp.spec.arguments import named_datasets

    return named_datasets(datasets)
