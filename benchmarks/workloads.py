"""What speed.py runs. Both sides import this, so it does not use the plugin.

Each workload imports only what it needs, as a user's file would.
"""

import json
import pickle
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
)


class Workload(NamedTuple):
    algorithms: dict
    cv: Any
    metrics: list | None = None  # None keeps every kind of prediction that is small
    claim: tuple | None = None  # the first beats the second


def load():
    return pickle.loads(Path("data.pickle").read_bytes())


def chosen():
    name, repeats = json.loads(Path("chosen.json").read_text())
    workload = globals()[name]()
    return workload._replace(cv=repeated(repeats)) if repeats else workload


def repeated(repeats):
    return RepeatedStratifiedKFold(n_splits=10, n_repeats=repeats, random_state=0)


def pipelines():
    from sklearn.compose import ColumnTransformer, make_column_selector
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from sklearn.tree import DecisionTreeClassifier

    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = ColumnTransformer(
        [
            ("numbers", numbers, make_column_selector(dtype_include="number")),
            ("words", words, make_column_selector(dtype_exclude="number")),
        ]
    )
    learners = {
        "bayes": GaussianNB(),
        "logistic": LogisticRegression(),
        "tree": DecisionTreeClassifier(random_state=0),
        "neighbours": KNeighborsClassifier(),
    }
    algorithms = {name: make_pipeline(prepare, learner) for name, learner in learners.items()}
    return Workload(algorithms, repeated(5), ["accuracy", "balanced_accuracy", "f1_macro"])


def boosting():
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=0)
    algorithms = {
        "tree": tree,
        "boosted": AdaBoostClassifier(tree, n_estimators=25, random_state=0),
    }
    return Workload(algorithms, repeated(10), claim=("boosted", "tree"))


def forests():
    from sklearn.ensemble import RandomForestClassifier

    sizes = (5, 10, 20, 30, 40, 50)
    return Workload(
        {f"{n} trees": RandomForestClassifier(n, random_state=0) for n in sizes}, repeated(2)
    )


def rounds():
    from lightgbm import LGBMClassifier

    options = {"random_state": 0, "n_jobs": 1, "verbose": -1}
    algorithms = {
        f"{n} rounds": LGBMClassifier(n_estimators=n, **options) for n in range(10, 70, 10)
    }
    return Workload(algorithms, repeated(10))


def dummies():
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    algorithms = {
        "dummy": DummyClassifier(),
        "logistic": LogisticRegression(),
        "forest": RandomForestClassifier(random_state=0),
    }
    return Workload(algorithms, repeated(10))


def gate():
    from sklearn.ensemble import RandomForestClassifier

    return Workload({"forest": RandomForestClassifier(50, random_state=0)}, repeated(10))


def kernels():
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.svm import SVC

    algorithms = {"svm": SVC(), "neighbours": KNeighborsClassifier(algorithm="kd_tree")}
    return Workload(algorithms, StratifiedKFold(5, shuffle=True, random_state=0))


def text():
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import SGDClassifier
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    algorithms = {
        "words": make_pipeline(TfidfVectorizer(), MultinomialNB()),
        "pairs": make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), SGDClassifier(random_state=0)),
    }
    return Workload(algorithms, StratifiedKFold(10, shuffle=True, random_state=0))


def regression():
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import Ridge

    algorithms = {"ridge": Ridge(), "boosted": HistGradientBoostingRegressor(random_state=0)}
    return Workload(
        algorithms, KFold(5, shuffle=True, random_state=0), ["r2", "explained_variance"]
    )


def holdouts():
    from sklearn.linear_model import LogisticRegression
    from sklearn.tree import DecisionTreeClassifier

    algorithms = {"logistic": LogisticRegression(), "tree": DecisionTreeClassifier(random_state=0)}
    return Workload(algorithms, StratifiedShuffleSplit(1, test_size=0.3, random_state=0))


def wide():
    from sklearn.linear_model import RidgeClassifier
    from sklearn.neighbors import NearestCentroid

    return Workload({"ridge": RidgeClassifier(), "centroid": NearestCentroid()}, repeated(3))


def leave_one_out():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.naive_bayes import GaussianNB

    return Workload({"bayes": GaussianNB(), "lda": LinearDiscriminantAnalysis()}, LeaveOneOut())


def tall():
    from sklearn.linear_model import Ridge

    return Workload(
        {"ridge": Ridge()}, RepeatedKFold(n_splits=10, n_repeats=4, random_state=0), ["r2"]
    )


def classes():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.naive_bayes import GaussianNB

    algorithms = {"bayes": GaussianNB(), "lda": LinearDiscriminantAnalysis()}
    return Workload(algorithms, repeated(3), ["accuracy"])


def probabilities():
    return classes()._replace(metrics=None)


def targets():
    from sklearn.linear_model import Ridge

    return Workload(
        {"ridge": Ridge()}, RepeatedKFold(n_splits=5, n_repeats=30, random_state=0), ["r2"]
    )


class Climber(ClassifierMixin, BaseEstimator):
    """Spends its time in `deepcopy`, as evolutionary learners do."""

    def fit(self, X, y):
        rng, best = np.random.default_rng(0), 0
        self.genes_, self.classes_ = [[0.0] for _ in X.T], np.unique(y)
        for step in range(4000):
            genes = deepcopy(self.genes_)
            genes[step % len(genes)][0] += rng.normal()
            if (score := np.mean((X @ np.ravel(genes) > 0) == y)) > best:
                self.genes_, best = genes, score
        return self

    def predict(self, X):
        return (X @ np.ravel(self.genes_) > 0).astype(int)


def copying():
    return Workload({"climber": Climber()}, repeated(10), ["accuracy"])
