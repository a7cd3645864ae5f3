"""The marker, and readable ids for algorithms and datasets."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import pytest

from pytest_mlexp.errors import UsageError

MARKER = (
    "mlexp(algorithms=None, datasets=None): an experiment, which runs only with --mlexp. "
    "It parametrizes the arguments `algorithm` and `dataset`."
)


def is_experiment(item: pytest.Item) -> bool:
    """Say whether a test has the marker, or takes the fixture, directly or through another."""
    return "mlexp" in getattr(item, "fixturenames", ()) or bool(item.get_closest_marker("mlexp"))


def apply_markers(metafunc: pytest.Metafunc) -> None:
    """Make one test for each algorithm and dataset of the function's markers."""
    try:
        axes = _axes(metafunc)
    except UsageError as error:
        message = f"{metafunc.definition.nodeid}: {error}"
        raise pytest.fail.Exception(message, pytrace=False) from None
    if not axes:
        return
    cases = []
    # A dataset's tests run in a row, while its content and its transformed folds are at hand.
    for backwards in itertools.product(*reversed(axes.values())):
        names = dict(zip(axes, reversed(backwards), strict=True))
        values = [axes[argument][name] for argument, name in names.items()]
        mark = pytest.mark.mlexp(algorithm_name=names.get("algorithm"))  # for algorithm_names
        cases.append(pytest.param(*values, id="-".join(names.values()), marks=mark))
    metafunc.parametrize(list(axes), cases)


def _axes(metafunc: pytest.Metafunc) -> dict[str, Mapping[str, Any]]:
    """Return the named values of the arguments `algorithm` and `dataset`, where they are given."""
    axes: dict[str, Mapping[str, Any]] = {}
    for keyword, value in _marker_arguments(metafunc.definition).items():
        from pytest_mlexp.spec.arguments import named_algorithms, named_datasets

        argument = keyword.removesuffix("s")
        if argument not in metafunc.fixturenames:
            raise UsageError(
                f"Its marker has {keyword}=, so it must take the argument {argument!r}."
            )
        axes[argument] = (
            named_algorithms(value) if argument == "algorithm" else named_datasets(value)
        )
    return axes


def algorithm_names(item: pytest.Item) -> dict[int, str]:
    """Return the name that the marker gave this test's algorithm, by the estimator's identity."""
    for marker in item.iter_markers("mlexp"):
        if isinstance(item, pytest.Function) and (name := marker.kwargs.get("algorithm_name")):
            return {id(item.callspec.params["algorithm"]): name}
    return {}


def readable_id(argument: str, value: object) -> str | None:
    """Return a parameter's part of a test id, or None to leave it to pytest."""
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
