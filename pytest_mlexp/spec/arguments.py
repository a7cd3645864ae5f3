"""Reading the algorithms and datasets that a call or a marker was given. It imports no NumPy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Level
from pytest_mlexp.secrecy import conceal


def default_name(estimator: Any) -> str:
    """Return the class's name, or that of a pipeline's last step. Parameters never change it."""
    while isinstance(getattr(estimator, "steps", None), list):
        estimator = estimator.steps[-1][1]
    return estimator.__name__ if isinstance(estimator, type) else type(estimator).__name__


def named_algorithms(algorithms: Any, name: str | None = None) -> dict[str, Any]:
    if isinstance(algorithms, list | tuple | set):
        raise UsageError("Name the algorithms: give a mapping such as {'tree': tree, 'knn': knn}.")
    if not isinstance(algorithms, Mapping):
        return {name or default_name(algorithms): algorithms}
    if not algorithms:
        raise UsageError("The mapping of algorithms is empty. Give at least one estimator.")
    for key in algorithms:
        if not (isinstance(key, str) and key):
            raise UsageError(f"An algorithm's name must be text, not {key!r}.")
    return {conceal(key): algorithm for key, algorithm in algorithms.items()}


def listed_datasets(datasets: Any) -> list[Any]:
    if isinstance(datasets, set | frozenset):
        raise UsageError("Give the datasets as a list: a set has another order in each process.")
    if isinstance(datasets, Mapping):
        raise UsageError("Give the datasets as a list. Each carries its own name=.")
    several = isinstance(datasets, Iterable) and not isinstance(datasets, str)
    listed = list(datasets) if several else [datasets]
    if not listed:
        raise UsageError(
            "The list of datasets is empty. If it came from a glob, check the pattern."
        )
    return listed


def named_datasets(datasets: Any) -> dict[str, Any]:
    from pytest_mlexp.data.dataset import Dataset

    listed = listed_datasets(datasets)
    for dataset in listed:
        if not isinstance(dataset, Dataset):
            raise UsageError(
                f"Expected a Dataset or a list of them, and got {type(dataset).__name__}. "
                "Use Dataset(X, y, name=...), Dataset.from_file or Dataset.from_sklearn."
            )
    check_distinct("datasets", [dataset.name for dataset in listed], "Give each its own name=.")
    return {dataset.name: dataset for dataset in listed}


def check_distinct(what: str, names: Sequence[Level], way_out: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"Duplicate name: {count} {what} are called {name!r}. {way_out}")
