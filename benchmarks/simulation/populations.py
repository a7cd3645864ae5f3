"""The populations from which samples are drawn.

Those marked `held_out` were set aside before anything was measured. Never choose a test or one of
its constants by their results: they show how well such choices carry over to other data.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal
from sklearn.model_selection import ShuffleSplit

from pytest_mlexp import Dataset
from pytest_mlexp.hashing import derive_seed

# How much each Gaussian feature says about the target.
SIGNAL = np.array([1.0, 0.8, 0.6, 0.4, 0.2, 0.0])

ACCURACY = ("accuracy",)
TWO_CLASSES = ("accuracy", "AUC")
RARE_CLASS = (*TWO_CLASSES, "F1", "precision", "pooled F1", "pooled precision")
REGRESSION = ("squared error",)


class Population(NamedTuple):
    name: str
    draw: Callable  # from a generator, a number of rows and the data folder to X, y and any groups
    metrics: tuple[str, ...]
    rows: int = 300
    held_out: bool = False
    cv: object = None

    @property
    def is_regression(self):
        return self.metrics == REGRESSION

    def sample(self, index, data):
        rng = np.random.default_rng(derive_seed(0, self.name, index))
        X, y, *groups = self.draw(rng, self.rows, data)
        return Dataset(
            np.ascontiguousarray(X, dtype=np.float32),
            y,
            groups=groups[0] if groups else None,
            task="regression" if self.is_regression else "classification",
            name=f"{self.name} {index}",
        )


def noise(rng, shape, correlation):
    """Return standard normal numbers, each row correlated with the one before it."""
    fresh = rng.normal(size=shape)
    fresh[1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], fresh, axis=0)


def classes(rng, rows, _, share=0.5, strength=1.0):
    y = (rng.random(rows) < share).astype(int)
    return rng.normal(size=(rows, len(SIGNAL))) + np.outer(y, strength * SIGNAL), y


def groups(rng, rows, _, count):
    """Half of the noise is shared by the rows of a group that have one label."""
    y, group = rng.integers(2, size=rows), np.arange(rows) % count
    shared = rng.normal(size=(count, 2, len(SIGNAL)))[group, y]
    return (shared + rng.normal(size=shared.shape)) / np.sqrt(2) + np.outer(y, SIGNAL), y, group


def numbers(rng, rows, _, heavy_tails=False):
    X = rng.normal(size=(rows, len(SIGNAL)))
    return X, X @ SIGNAL + (rng.standard_t(3, rows) if heavy_tails else rng.normal(size=rows))


def series(rng, rows, _, correlation, classify=True):
    """The features and the errors each follow those of the row before."""
    X = noise(rng, (rows, len(SIGNAL)), correlation)
    y = X @ SIGNAL + noise(rng, rows, correlation)
    return X, (y > 0).astype(int) if classify else y


def sorted_by_target(rng, rows, data, draw):
    X, y = draw(rng, rows, data)
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


class Table(NamedTuple):
    """A UCI table as a population. A sample takes rows without replacement."""

    file: str
    positive: tuple[str, ...] = ()  # these classes against the rest; by default all stay apart
    target: str | None = None  # a numeric feature to predict from the others
    columns: tuple[int, int] | None = None  # a range of the features, where all would be slow

    def __call__(self, rng, rows, data):
        X, y = read(self, data)
        chosen = rng.choice(len(y), rows, replace=False)
        return X[chosen], y[chosen]


@cache
def read(table, data):
    dataset = Dataset.from_file(data / f"{table.file}.arff", drop=IDENTIFIERS.get(table.file, ()))
    X = dataset.X.dropna(axis="columns", how="all")
    if table.target:
        X = X.dropna(subset=table.target)
        y = X.pop(table.target).to_numpy(dtype=float)
    elif table.positive:
        y = np.isin(dataset.y, table.positive).astype(int)
    else:
        y = pd.factorize(dataset.y, sort=True)[0]
    if table.columns:
        X = X.iloc[:, slice(*table.columns)]
    X = X.loc[:, X.nunique() > 1].apply(as_numbers)
    # Copies of a row would be kept on one side of each split, which is another design.
    distinct = ~X.duplicated().to_numpy()
    return X.to_numpy()[distinct], y[distinct]


def as_numbers(column):
    if column.dtype == "category":
        return column.cat.codes.astype(float)
    return ((column - column.mean()) / column.std()).fillna(0)


IDENTIFIERS = {"splice": "Instance_name"}
RARE = partial(classes, share=0.1, strength=1.5)
SATIMAGE = Table("satimage", columns=(12, 24))

POPULATIONS = [
    Population("Gaussian", classes, TWO_CLASSES),
    Population("Gaussian, 10% positive", RARE, RARE_CLASS),
    Population("Gaussian, one split", classes, TWO_CLASSES, cv=ShuffleSplit(1, test_size=100)),
    Population("Gaussian, 12 groups", partial(groups, count=12), ACCURACY),
    Population("Gaussian regression", numbers, REGRESSION),
    Population("heavy-tailed regression", partial(numbers, heavy_tails=True), REGRESSION),
    Population("letter, vowels", Table("letter", tuple("AEIOU")), TWO_CLASSES, rows=1000),
    Population("satimage", SATIMAGE, ACCURACY, rows=400),
    Population("sick", Table("sick", ("sick",)), RARE_CLASS),
    Population("Gaussian, 20 groups", partial(groups, count=20), TWO_CLASSES, held_out=True),
    Population("kr-vs-kp", Table("kr-vs-kp", ("won",)), TWO_CLASSES, held_out=True),
    Population("mushroom", Table("mushroom", ("p",)), TWO_CLASSES, rows=500, held_out=True),
    Population("splice, EI", Table("splice", ("EI",), columns=(22, 38)), RARE_CLASS, held_out=True),
    Population("letter, width", Table("letter", target="width"), REGRESSION, held_out=True),
]
