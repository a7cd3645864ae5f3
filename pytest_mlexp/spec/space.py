"""Spaces of algorithms and datasets, and the random points that a sweep draws from them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_mlexp.data.columns import is_tabular, take_columns
from pytest_mlexp.data.dataset import Dataset, dataset_of, load_with_meta
from pytest_mlexp.data.describe import describe, preview
from pytest_mlexp.data.guards.leaks import Allow
from pytest_mlexp.data.sources import Generated, check_arguments
from pytest_mlexp.data.table import Rows, targets_of
from pytest_mlexp.data.validation import Content
from pytest_mlexp.errors import DataError, UsageError
from pytest_mlexp.hashing import derive_seed
from pytest_mlexp.records import Level
from pytest_mlexp.spec.aliases import Estimator
from pytest_mlexp.spec.estimators.algorithm import find_parameter, set_parameter
from pytest_mlexp.spec.estimators.components import defaults_of
from pytest_mlexp.spec.estimators.unfitted import unfitted_copy
from pytest_mlexp.spec.factors import Factor, builtin
from pytest_mlexp.spec.levels import as_builtin, parameter_column, to_level
from pytest_mlexp.spec.settings import check_whole


class Space:
    """An estimator, a function or a dataset, with dimensions along which a sweep varies it.

    Parameters
    ----------
    base : estimator, callable or Dataset
        An estimator varies along its parameters, and a function along its arguments. A
        `Dataset` varies along `n_samples`, `n_features`, `irrelevant_features`, `label_noise`,
        `feature_noise` and `missing_values`. The last three act as the factors of those names
        do, so test rows stay true.
    **dimensions
        A list, range or array offers its items, and a SciPy distribution its draws. Any other
        value, a tuple included, is fixed.

    Attributes
    ----------
    dimensions, fixed : dict
        The keywords that vary, and those that do not.

    Examples
    --------
    >>> from scipy.stats import randint
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> trees = Space(DecisionTreeClassifier(), max_depth=randint(1, 12), splitter="random")
    """

    def __init__(
        self, base: Estimator | Callable[..., object] | Dataset, /, **dimensions: Any
    ) -> None:
        self.base = base
        self.dimensions = {name: value for name, value in dimensions.items() if _varies(value)}
        self.fixed = {name: value for name, value in dimensions.items() if not _varies(value)}
        for name, values in self.dimensions.items():
            if not hasattr(values, "rvs") and not len(values):
                raise UsageError(f"The dimension {name!r} of a Space has no values.")
        if isinstance(base, type) and hasattr(base, "fit"):
            raise UsageError(f"Space takes an estimator, not a class: write {base.__name__}().")
        if isinstance(base, Dataset):
            known = _VARIATIONS | _NOISE
            if unknown := [name for name in dimensions if name not in known]:
                raise UsageError(
                    f"A dataset cannot vary along {preview(unknown)}. Use {preview(known)}."
                )
        elif hasattr(base, "fit"):
            for name in dimensions:
                find_parameter(base, name)
        else:
            check_arguments(base, _first_argument(base) | dimensions)
            if "random_state" in dimensions:
                raise UsageError(
                    "Leave random_state out of a Space of datasets. A sweep seeds each point from "
                    "the root seed, because points that share a seed are not independent."
                )

    def __repr__(self) -> str:
        return f"Space({describe(self.base)}, along {preview(self.dimensions) or 'nothing'})"


@dataclass(frozen=True)
class Point:
    """One algorithm on one dataset. The points of one index share the dataset."""

    index: int
    algorithm: str
    estimator: Any
    dataset: Dataset
    values: dict[str, Level]  # of the algorithm's and the dataset's dimensions, by column
    levels: tuple[tuple[Factor, Any], ...] = ()  # factors to apply to each fold


def sample_points(
    algorithms: Mapping[str, Any], datasets: Sequence[Dataset | Space], samples: int, seed: int
) -> Iterator[Point]:
    """Return a point for each index below `samples` and each algorithm.

    The datasets take turns. More samples or other algorithms leave the earlier points alone.
    """
    check_whole("samples", samples, 1)
    if not algorithms or not datasets:
        raise UsageError("A sweep needs at least one algorithm and one dataset.")
    _check_roles(algorithms, datasets)
    return _points(algorithms, datasets, samples, seed)


def _check_roles(algorithms: Mapping[str, Any], datasets: Sequence[Dataset | Space]) -> None:
    for dataset in datasets:
        if not isinstance(dataset, Dataset | Space) or _is_algorithm(dataset):
            raise UsageError(
                f"{describe(dataset):.80} is among the datasets of a sweep. Give a Dataset, or a "
                "Space of a Dataset or a generator."
            )
    taken = {name for space in datasets if isinstance(space, Space) for name in space.dimensions}
    for name, space in algorithms.items():
        if not isinstance(space, Space):
            continue
        if not _is_algorithm(space):
            raise UsageError(f"The algorithm {name!r} is a Space of datasets, not of an estimator.")
        if shared := sorted(taken & space.dimensions.keys()):
            raise UsageError(
                f"Both the algorithm {name!r} and a dataset vary along {preview(shared)}, which "
                "can be only one column of the results. Put the estimator in a Pipeline and use "
                f"the nested name, such as 'model__{shared[0]}'."
            )


def _points(
    algorithms: Mapping[str, Any], datasets: Sequence[Dataset | Space], samples: int, seed: int
) -> Iterator[Point]:
    for index in range(samples):
        space = datasets[index % len(datasets)]
        dataset, properties = _draw_dataset(space, seed, index)
        varied = isinstance(space, Space) and isinstance(space.base, Dataset)
        given = space.fixed | properties if isinstance(space, Space) and varied else {}
        levels = tuple(
            (_NOISE[name]([given[name]]), given[name]) for name in given if name in _NOISE
        )
        for name, algorithm in algorithms.items():
            estimator, settings = _draw_estimator(name, algorithm, seed, index)
            values = {parameter_column(k): to_level(v) for k, v in (settings | properties).items()}
            yield Point(index, name, estimator, dataset, values, levels)


def _draw_estimator(name: str, space: Any, seed: int, index: int) -> tuple[Any, dict[str, Any]]:
    if not isinstance(space, Space):
        return space, {}
    drawn = draw_values(space, seed, index)
    estimator = unfitted_copy(name, space.base)
    settings = space.fixed | drawn
    # A step must be replaced before its own parameters are set.
    for path in sorted(settings, key=lambda path: find_parameter(space.base, path).count("__")):
        set_parameter(estimator, path, settings[path])
    return estimator, drawn


def _draw_dataset(space: Dataset | Space, seed: int, index: int) -> tuple[Dataset, dict[str, Any]]:
    if isinstance(space, Dataset):
        return space, {}
    drawn = draw_values(space, seed, index)
    base: Any = space.base
    if isinstance(base, Dataset):
        variation = _Variation(base, space.fixed | drawn, index)
        return dataset_of(Dataset, variation, f"{base.name}#{index}", allow=base.allow), drawn
    generated = Generated(base, space.fixed | drawn, draw=index)
    # A generator has no Dataset to take the option, and its columns are as its author meant them.
    meant: Allow = ("row_number", "target_in_features", "shuffled_dates")
    return dataset_of(Dataset, generated, f"{describe(base)}#{index}", allow=meant), drawn


def _is_algorithm(space: object) -> bool:
    return isinstance(space, Space) and hasattr(space.base, "fit")


def draw_values(space: Space, seed: int, index: int) -> dict[str, Any]:
    """Return a value of each dimension, decided by the seed, the index and its name alone."""
    return {
        name: _draw(values, np.random.default_rng(derive_seed(seed, "sweep", index, name)))
        for name, values in space.dimensions.items()
    }


def _first_argument(function: Any) -> dict[str, None]:
    """Stand in for the generator, which a function of trials is given first."""
    parameters = defaults_of(function) if callable(function) else {}
    first = list(parameters.items())[:1]
    return {name: None for name, default in first if default is inspect.Parameter.empty}


def _varies(value: Any) -> bool:
    return hasattr(value, "rvs") or isinstance(value, list | range | np.ndarray)


def _draw(values: Any, rng: Generator) -> Any:
    if hasattr(values, "rvs"):
        return as_builtin(values.rvs(random_state=rng))
    return as_builtin(values[int(rng.random() * len(values))])


class _FeatureSubset(Factor):
    """Keeps a number or a share of the columns, drawn at random."""

    def apply(self, train: Rows, test: Rows, level: Any, rng: Generator) -> tuple[Rows, Rows]:
        total = train.X.shape[1] if is_tabular(train.X) else 0
        count = level if isinstance(level, int) else max(1, round(level * total))
        if not 0 < level <= (total if isinstance(level, int) else 1) or not total:
            raise UsageError(f"Cannot keep that many of its {total} columns.")
        kept = np.sort(rng.permutation(total)[:count])
        return (
            replace(train, X=take_columns(train.X, kept)),
            replace(test, X=take_columns(test.X, kept)),
        )


# In the order of application.
_VARIATIONS: dict[str, type[Factor]] = {
    "n_samples": builtin.TrainSize,
    "n_features": _FeatureSubset,
    "irrelevant_features": builtin.IrrelevantFeatures,
}
_NOISE: dict[str, type[Factor]] = {
    "label_noise": builtin.LabelNoise,
    "feature_noise": builtin.FeatureNoise,
    "missing_values": builtin.MissingValues,
}


@dataclass(frozen=True)
class _Variation:
    """A dataset with factors applied to all its rows. It keeps the origin of the original."""

    base: Dataset
    levels: Mapping[str, Any]
    index: int

    def read(self, seed: int) -> Content:
        table, meta = load_with_meta(self.base, seed)
        rows = Rows(table.X, table.y, np.arange(len(table.y)), table.groups, table.sample_weight)
        nothing = rows.take(np.arange(0))
        for name in filter(self.levels.__contains__, _VARIATIONS):
            level = self.levels[name]
            rng = np.random.default_rng(derive_seed(seed, "variation", self.index, name))
            try:
                factor = _VARIATIONS[name]([level])
                factor.check(replace(table, X=rows.X), len(rows.y))
                rows, nothing = factor.apply(rows, nothing, factor.levels[0], rng)
            except UsageError as error:
                raise DataError(f"{name}={level!r}: {error}") from None
        return Content(
            X=rows.X,
            y=targets_of(table, rows),
            groups=rows.groups,
            sample_weight=rows.sample_weight,
            meta=None if meta is None else {n: meta[n].array[rows.positions] for n in meta},
            positive=table.positive,
            task=table.task,
            origin=table.origin,
        )

    def recipe(self, seed: int) -> None:
        """Return None: the original decides for itself whether it can be remembered."""
