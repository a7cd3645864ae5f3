"""Cutting a dataset's rows into slices, by side columns, features or the target."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.data.columns import is_tabular
from pytest_mlexp.data.describe import preview
from pytest_mlexp.errors import UsageError
from pytest_mlexp.secrecy import conceal
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.words import printable

Positions = NDArray[np.intp]
Bins: TypeAlias = int | Sequence[float] | Sequence[date] | Sequence[str] | None

FEWEST_ROWS = 30  # smaller slices go together
_MOST_VALUES = 20  # a quantity with no more than these is never cut into bins unasked
_DEFAULT_BINS = 4
_MOST_MOVED = 0.1  # of a bin's rows, for the sake of a round edge


class Column(NamedTuple):
    """Something to slice by, with a value for each row of the dataset."""

    name: str
    values: pd.Series
    is_nominal: bool = False  # whether its numbers are labels, as classes are


@dataclass(frozen=True)
class Partition:
    """The slices of one dataset. Each tested row is in exactly one."""

    codes: Positions  # the slice of each row of the dataset
    names: Sequence[str]
    sizes: Sequence[int]  # in tested rows
    small: Sequence[str]  # the names of the small slices, which together are the last one
    follows_groups: bool  # whether each slice is one of the dataset's groups

    def split(self, rows: Positions) -> list[Positions]:
        """Return, for each slice, where its rows are among these rows of the dataset."""
        codes = self.codes[rows]
        ends = np.bincount(codes, minlength=len(self.names)).cumsum()
        return np.split(np.argsort(codes, kind="stable"), ends[:-1])


@dataclass(frozen=True)
class Slicing:
    """What `Results.by` was asked for. Several columns give a slice for each combination."""

    columns: tuple[Hashable, ...]
    bins: Bins = None

    def __post_init__(self) -> None:
        if not self.columns or not all(isinstance(name, Hashable) for name in self.columns):
            raise UsageError(
                'by() takes a column\'s name or a list of names, as in by("region"). To slice by '
                "other values, give them to the Dataset as meta=."
            )
        is_count = isinstance(self.bins, int | np.integer)
        if self.bins is not None and not (self.bins > 1 if is_count else np.ndim(self.bins) == 1):  # type: ignore[operator, arg-type]
            raise UsageError(
                f"bins={self.bins!r} is not understood. Give a number of bins from 2 up, or a "
                "list of the values at which to cut."
            )

    def __str__(self) -> str:
        names = " and ".join(map(_label, self.columns))
        if self.bins is None:
            return names
        if isinstance(self.bins, int | np.integer):
            return f"{names} in {self.bins} bins"
        return f"{names} cut at {', '.join(map(_text, self.bins))}"

    def find(self, problem: Problem, dataset: str) -> list[Column]:
        """Return the dataset's columns of these names, or raise UsageError."""
        columns = [_find(problem, name, dataset) for name in self.columns]
        if self.bins is not None and not any(map(_is_quantity, columns)):
            raise UsageError(
                f"bins= cuts numbers or dates, and {preview(self.columns)} of {dataset!r} holds "
                "labels. Leave it out."
            )
        return columns


def all_columns(problem: Problem) -> Iterator[Column]:
    """Yield the side columns, the target and then the features of a dense table."""
    yield from (Column(_text(name), values) for name, values in problem.meta.items())
    yield from _targets(problem).values()
    if not sparse.issparse(problem.table.X):
        yield from (_feature(problem.table.X, name) for name in _feature_names(problem.table.X))


def _find(problem: Problem, name: Hashable, dataset: str) -> Column:
    features, targets = _feature_names(problem.table.X), _targets(problem)
    if name in problem.meta:
        return Column(_text(name), problem.meta[name])
    if name in features:
        return _feature(problem.table.X, name)
    if name in targets:
        return targets[name]
    if name in ("target", "y") and len(targets) == 1:
        return next(iter(targets.values()))
    raise UsageError(
        f"{dataset!r} has no column {name!r} to slice by. It has "
        f"{preview([*problem.meta, *targets, *features], 30)}. For a column that no learner "
        "should see, give the Dataset meta=."
    )


def _feature_names(X: Any) -> Sequence[Hashable]:
    if isinstance(X, pd.DataFrame):
        return list(X.columns)
    return range(X.shape[1] if is_tabular(X) else 0)


def _label(name: Hashable) -> str:
    return _text(name) if isinstance(name, str) else f"feature {_text(name)}"


def _feature(X: Any, name: Any) -> Column:
    label = _label(name)
    if isinstance(X, pd.DataFrame):
        return Column(label, X[name])
    values = X[:, [name]].toarray()[:, 0] if sparse.issparse(X) else X[:, name]
    return Column(label, pd.Series(values))


def _targets(problem: Problem) -> dict[Hashable, Column]:
    table = problem.table
    columns = table.y.reshape(len(table.y), -1).T
    unnamed = ["target"] if len(columns) == 1 else [f"target {i}" for i in range(len(columns))]
    given = table.form.names if table.form else unnamed
    names = [
        own if isinstance(own, str) else other for own, other in zip(given, unnamed, strict=True)
    ]
    return {
        name: Column(_text(name), pd.Series(values), problem.task == "classification")
        for name, values in zip(names, columns, strict=True)
    }


def partition(
    columns: Sequence[Column], bins: Bins, tested: Positions, groups: Positions | None = None
) -> Partition:
    """Cut the tested rows by some columns, and put the small slices together."""
    cuts = [_cut(column, tested, bins) for column in columns]
    combined = np.zeros(len(tested), np.intp)
    for own, names in cuts:
        _, firsts, combined = np.unique(
            combined * len(names) + own, return_index=True, return_inverse=True
        )
    sizes = np.bincount(combined)
    is_small = sizes < FEWEST_ROWS
    named = [", ".join(names[own[row]] for own, names in cuts) for row in firsts]
    large, small = (list(itertools.compress(named, keep)) for keep in (~is_small, is_small))
    rest = small if len(small) < 2 else [f"{len(small)} small slices"]
    codes = np.full(len(columns[0].values), -1)
    codes[tested] = np.where(is_small, len(large), (~is_small).cumsum() - 1)[combined]
    return Partition(
        codes=codes,
        names=[*large, *rest],
        sizes=np.bincount(codes[tested]).tolist(),
        small=small,
        follows_groups=groups is not None
        and np.array_equal(groups[tested], groups[tested[firsts]][combined])
        and len(np.unique(groups[tested])) == len(firsts),
    )


def _is_quantity(column: Column) -> bool:
    return not column.is_nominal and _plain(column.values).dtype.kind in "iufM"


def _plain(values: pd.Series) -> pd.Series:
    """Give numbers and dates that are held as objects their own type."""
    if values.dtype != object:
        return values
    kind = pd.api.types.infer_dtype(values)
    if kind in ("date", "datetime"):
        return pd.to_datetime(values)
    is_number = kind in ("integer", "floating", "mixed-integer-float", "decimal")
    return pd.to_numeric(values) if is_number else values


def _cut(column: Column, tested: Positions, bins: Bins) -> tuple[Positions, Sequence[str]]:
    """Return a code for each tested row, and the codes' names. The last is for missing values."""
    name, values = column.name, _plain(column.values).take(tested)
    try:
        codes, distinct = pd.factorize(values, sort=True)
    except TypeError:
        raise UsageError(
            f"Cannot slice by {name}: it holds lists, or values that cannot be put in order. Give "
            "the Dataset a column of labels or numbers as meta=."
        ) from None
    counts = np.bincount(codes[codes >= 0], minlength=1)
    is_spread = len(distinct) > _MOST_VALUES and counts[counts < FEWEST_ROWS].sum() > len(codes) / 2
    if len(distinct) and _is_quantity(column) and (bins is not None or is_spread):
        edges = _edges(name, values, _DEFAULT_BINS if bins is None else bins)
        codes = np.where(codes < 0, -1, edges.searchsorted(distinct, side="right")[codes])
        names = _bin_names(name, [_text(edge) for edge in edges])
    else:
        texts = [_text(value) for value in distinct]
        if len(set(texts)) < len(texts):  # as for 1 and "1"
            texts = [_text(repr(value)) for value in distinct]
        names = [f"{name}={text}" for text in texts]
    return np.where(codes < 0, len(names), codes), [*names, f"{name} is missing"]


def _edges(name: str, values: pd.Series, bins: Any) -> pd.Index:
    """Return the values at which a new bin starts. The outer bins are open, so no row is lost."""
    is_date = values.dtype.kind == "M"
    if isinstance(bins, int | np.integer):
        known = values.dropna() if is_date else values[np.isfinite(values.astype(float))]
        edges = pd.Index(known.quantile(np.arange(1, bins) / bins, interpolation="higher")).unique()
        # Where one value fills the first bins, such as 0, it gets a bin of its own.
        above = known[known > known.min()]
        edges = edges.where(edges > known.min(), above.min()).dropna().unique()
        return _rounded(edges, known)
    try:
        edges = pd.DatetimeIndex(bins, tz=values.dt.tz) if is_date else pd.Index(bins, dtype=float)
    except (TypeError, ValueError):
        edges = pd.Index([])
    if edges.empty or not (edges.is_monotonic_increasing and edges.is_unique):
        kind = "dates" if is_date else "numbers"
        raise UsageError(f"To cut {name}, bins must be {kind} in rising order, not {bins!r}.")
    return edges


def _rounded(edges: pd.Index, values: pd.Series) -> pd.Index:
    """Shorten edges as far as that moves few rows, so that names are easy to read."""
    if values.dtype.kind == "M":
        shorter = (
            edges.floor(unit, ambiguous=False, nonexistent="shift_forward")
            for unit in ("D", "h", "s")
        )
    else:
        shorter = (pd.Index([float(f"{x:.{digits}g}") for x in edges]) for digits in range(2, 12))
    ordered = pd.Index(values).sort_values()
    allowed = _MOST_MOVED * len(values) / (len(edges) + 1)
    for short in shorter:
        moved = np.abs(ordered.searchsorted(short) - ordered.searchsorted(edges))
        if short.is_unique and (moved <= allowed).all():
            return short
    return edges


def _bin_names(name: str, edges: Sequence[str]) -> list[str]:
    if not edges:
        return [f"any {name}"]
    inner = [f"{low} <= {name} < {high}" for low, high in itertools.pairwise(edges)]
    return [f"{name} < {edges[0]}", *inner, f"{name} >= {edges[-1]}"]


def _text(value: object) -> str:
    """Spell a value on one line, with no secret in it."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = f"{value:.15g}"
    elif isinstance(value, pd.Timestamp) and value == value.normalize():
        value = value.date()
    return printable(conceal(str(value)))
