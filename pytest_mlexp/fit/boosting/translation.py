"""Labels and nominal columns, in the form that each boosting library takes.

XGBoost needs the labels 0, 1, 2 and so on. It and LightGBM take categories but no text. CatBoost
takes either, in the columns that it is told of, and without missing values.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, r2_score

from pytest_mlexp.spec.estimators.algorithm import task_of
from pytest_mlexp.spec.estimators.boosters import learner_of
from pytest_mlexp.spec.estimators.components import BOOSTERS, library_of

_MISSING = "(missing)"


@dataclass(frozen=True)
class Translation:
    """How one fit's data is changed for its learner. By default, it is not."""

    labels: NDArray[Any] | None = None  # the label that each number stands for
    categories: Mapping[Hashable, pd.Index] = field(default_factory=dict)  # of the text columns
    filled: tuple[Hashable, ...] = ()  # the columns in which a missing value is a level

    def features(self, X: Any) -> Any:
        if not (self.categories or self.filled):
            return X
        X = X.copy()
        for name, levels in self.categories.items():  # a level that is new counts as missing
            X[name] = pd.Categorical.from_codes(levels.get_indexer(X[name]), levels)
        for name in self.filled:
            if X[name].hasnans:
                X[name] = X[name].astype(object).fillna(_MISSING)
        return X

    def targets(self, y: Any) -> Any:
        return y if self.labels is None else pd.Index(self.labels).get_indexer(np.asarray(y))

    def around(self, fitted: Any) -> Any:
        """Return the fitted learner as a model of the dataset's own columns and labels."""
        changes = self.labels is not None or self.categories or self.filled
        return Translated(fitted, self) if changes else fitted


def prepare(model: Any, X: Any, y: Any, positive: Any) -> Translation:
    """Tell an unfitted booster of the nominal columns, and return how to change its data."""
    learner = learner_of(model)
    library = library_of(learner)
    if library not in BOOSTERS:
        return _UNCHANGED
    is_numbered = library == "xgboost" and task_of(learner) == "classification"
    labels = _numbering(np.asarray(y), positive) if is_numbered else None
    # Behind other steps, the columns are not those that are seen here.
    sees_columns = learner is learner_of(model, through_pipelines=False)
    nominal = _nominal_columns(X) if sees_columns else []
    if not nominal:
        return Translation(labels)
    if library == "catboost":
        given = learner.get_params()
        if given.get("cat_features") is None:
            texts = given.get("text_features") or ()
            others = [n for n in nominal if n not in texts and X.columns.get_loc(n) not in texts]
            learner.set_params(cat_features=tuple(map(X.columns.get_loc, others)))
        return Translation(filled=tuple(nominal))
    if library == "xgboost":
        learner.set_params(enable_categorical=True)
    text = [name for name in nominal if X[name].dtype != "category"]
    return Translation(labels, {name: pd.Categorical(X[name]).categories for name in text})


def _numbering(y: NDArray[Any], positive: Any) -> NDArray[Any] | None:
    labels = np.unique(y)
    if y.ndim > 1 or labels.tolist() == list(range(len(labels))):
        return None
    # Settings such as scale_pos_weight are about the class that is numbered 1.
    return labels[::-1] if len(labels) == 2 and labels[0] == positive else labels


def _nominal_columns(X: Any) -> list[Any]:
    if not isinstance(X, pd.DataFrame):
        return []
    others = X.select_dtypes(exclude=["number", "bool"])
    kinds = ("string", "categorical")
    return [name for name, column in others.items() if pd.api.types.infer_dtype(column) in kinds]


_UNCHANGED = Translation()


class Translated:
    """A learner that was fitted on translated data. It has the learner's other attributes."""

    def __init__(self, learner: Any, translation: Translation) -> None:
        self.learner, self.translation = learner, translation
        if translation.labels is not None:
            self.classes_ = translation.labels

    def predict(self, X: Any) -> Any:
        predicted, labels = self._method("predict")(X), self.translation.labels
        return predicted if labels is None else labels[predicted]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = accuracy_score if task_of(self.learner) == "classification" else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        # Copying and pickling must not be left to the learner, and look for these too early.
        if name == "learner" or (name.startswith("__") and not name.startswith("__sklearn")):
            raise AttributeError(name)
        responds = name in ("predict_proba", "predict_log_proba", "decision_function")
        return self._method(name) if responds else getattr(self.learner, name)

    def _method(self, name: str) -> Callable[[Any], Any]:
        method = getattr(self.learner, name)

        def call(X: Any) -> Any:
            return method(self.translation.features(X))

        call.__name__ = name  # scikit-learn's scorers tell the methods by name
        return call
