"""Plain scikit-learn on the splits and seeds that the product documents."""

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import cross_validate

from pytest_mlexp import fit_seed


def seeded(estimator, repeat, fold, root=0):
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return clone(estimator).set_params(**{n: fit_seed(root, repeat, fold, n) for n in unseeded})


def cross_validated(estimator, X, y, splits, scoring, *, folds=None, root=0, **options):
    scores = []
    for position, split in enumerate(splits):
        repeat, fold = divmod(position, folds) if folds else (0, position)
        np.random.seed(fit_seed(root, repeat, fold, "global"))
        model = seeded(estimator, repeat, fold, root)
        outcome = cross_validate(
            model, X, y, cv=[split], scoring=scoring, error_score="raise", **options
        )
        scores.append(outcome["test_score"][0])
    return scores


def values(results, metric=None):
    [scores] = results.values(metric)
    return scores.tolist()
