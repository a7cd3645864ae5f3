"""Three tiny learners, whose scores say what kind of problem a dataset is.

Each predicts a matrix: one standardised column for regression, or a 0/1 column for each class.
They use NumPy alone because one scikit-learn fit costs more than all three.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

FloatMatrix = NDArray[np.float64]

_MIN_ROWS = 6
_THRESHOLDS = 8  # tried for each feature of a stump


def landmarks(features: FloatMatrix, targets: FloatMatrix, *, classify: bool) -> dict[str, float]:
    """Train on two thirds of these shuffled rows; return accuracy or R² on the rest."""
    if len(features) < _MIN_ROWS:
        return {}
    cut = 2 * len(features) // 3
    truth = targets[cut:]
    scores = {}
    for name, learner in (("stump", _stump), ("1nn", _nearest), ("linear", _ridge)):
        predicted = learner(features[:cut], targets[:cut], features[cut:])
        if classify:
            score = truth[np.arange(len(truth)), predicted.argmax(axis=1)].mean()
        else:
            score = 1 - ((truth - predicted) ** 2).mean() / truth.var()
        scores[f"landmark_{name}"] = float(score)
    return scores


def _stump(train: FloatMatrix, targets: FloatMatrix, test: FloatMatrix) -> FloatMatrix:
    """Take the split with the least squared error, which for classes is Gini impurity."""
    ranks = np.arange(_THRESHOLDS) * len(train) // _THRESHOLDS
    thresholds = np.sort(train, axis=0)[ranks]
    left = (np.tile(train, _THRESHOLDS) <= thresholds.ravel()).astype(float)
    sizes = np.ones(len(train)) @ left
    mean = targets.mean(axis=0)
    sums = (targets - mean).T @ left
    right_sizes = np.maximum(len(train) - sizes, 1)
    best = int(((sums**2).sum(axis=0) * (1 / sizes + 1 / right_sizes)).argmax())
    goes_left = test[:, best % train.shape[1], None] <= thresholds.flat[best]
    return mean + sums[:, best] / np.where(goes_left, sizes[best], -right_sizes[best])


def _nearest(train: FloatMatrix, targets: FloatMatrix, test: FloatMatrix) -> FloatMatrix:
    distances = (-2 * test) @ train.T
    distances += (train**2).sum(axis=1)
    # Rounded, so that ties do not depend on the last bit of a matrix product.
    return targets[distances.round(8, out=distances).argmin(axis=1)]


def _ridge(train: FloatMatrix, targets: FloatMatrix, test: FloatMatrix) -> FloatMatrix:
    centre, mean = train.mean(axis=0), targets.mean(axis=0)
    train = train - centre
    gram = train.T @ train + np.eye(train.shape[1])
    return mean + (test - centre) @ np.linalg.solve(gram, train.T @ (targets - mean))
