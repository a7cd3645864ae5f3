"""Common learners without scikit-learn's checks, which would take longer than these small fits.

Classes are numbered from 0, and the features are finite 32-bit floats.
"""

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

# Added to variances, because a rare category can be constant in a training part.
RIDGE = 1e-3


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass learns from a column of indicators for each class, and gives probabilities."""

    def fit(self, X, y):
        self.classes_ = np.flatnonzero(np.bincount(y))
        self.learn(X, (y[:, None] == self.classes_).astype(float))
        return self

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Majority(Classifier):
    def learn(self, X, indicators):
        self.shares_ = indicators.mean(axis=0)

    def predict_proba(self, X):
        return np.tile(self.shares_, (len(X), 1))


class Discriminant(Classifier):
    def learn(self, X, indicators):
        counts = indicators.sum(axis=0)
        means = indicators.T @ X / counts[:, None]
        centred = X - indicators @ means
        covariance = centred.T @ centred / len(X) + RIDGE * np.eye(X.shape[1])
        self.slopes_ = np.linalg.solve(covariance, means.T)
        self.offsets_ = np.log(counts) - (means.T * self.slopes_).sum(axis=0) / 2

    def predict_proba(self, X):
        return special.softmax(X @ self.slopes_ + self.offsets_, axis=1)


class NaiveBayes(Classifier):
    def learn(self, X, indicators):
        self.counts_ = indicators.sum(axis=0)
        weights = (indicators / self.counts_).T
        self.means_ = weights @ X
        self.variances_ = weights @ X**2 - self.means_**2 + RIDGE

    def predict_proba(self, X):
        surprise = (X[:, None] - self.means_) ** 2 / self.variances_ + np.log(self.variances_)
        return special.softmax(np.log(self.counts_) - surprise.sum(axis=2) / 2, axis=1)


def nearest(known, X, k):
    """Return the positions of the k known rows that are nearest to each row of X."""
    distances = np.einsum("ij,ij->i", known, known) - 2 * X @ known.T
    if k == 1:
        return distances.argmin(axis=1)[:, None]
    return distances.argpartition(k, axis=1)[:, :k]


class Neighbours(Classifier):
    def __init__(self, k=1):
        self.k = k

    def learn(self, X, indicators):
        self.X_, self.indicators_ = X, indicators

    def predict_proba(self, X):
        return self.indicators_[nearest(self.X_, X, self.k)].mean(axis=1)


class Tree(Classifier):
    def __init__(self, depth=None, random_state=None):
        self.depth, self.random_state = depth, random_state

    def fit(self, X, y):
        tree = DecisionTreeClassifier(max_depth=self.depth, random_state=self.random_state)
        self.tree_ = tree.fit(X, y, check_input=False)
        self.classes_ = tree.classes_
        return self

    def predict_proba(self, X):
        return self.tree_.predict_proba(X, check_input=False)


class LeastSquares(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        centre = X.mean(axis=0, dtype=float)
        centred = X - centre
        covariance = centred.T @ centred / len(X) + RIDGE * np.eye(X.shape[1])
        self.slopes_ = np.linalg.solve(covariance, centred.T @ y / len(X))
        self.offset_ = y.mean() - centre @ self.slopes_
        return self

    def predict(self, X):
        return X @ self.slopes_ + self.offset_


class NeighboursMean(RegressorMixin, BaseEstimator):
    def __init__(self, k=1):
        self.k = k

    def fit(self, X, y):
        self.X_, self.y_ = X, y
        return self

    def predict(self, X):
        return self.y_[nearest(self.X_, X, self.k)].mean(axis=1)


class RegressionTree(RegressorMixin, BaseEstimator):
    def __init__(self, depth=None, random_state=None):
        self.depth, self.random_state = depth, random_state

    def fit(self, X, y):
        tree = DecisionTreeRegressor(max_depth=self.depth, random_state=self.random_state)
        self.tree_ = tree.fit(X, y, check_input=False)
        return self

    def predict(self, X):
        return self.tree_.predict(X, check_input=False)


CLASSIFIERS = {
    "linear": Discriminant(),
    "naive Bayes": NaiveBayes(),
    "depth-3 tree": Tree(3),
    "full tree": Tree(),
    "1-NN": Neighbours(1),
    "5-NN": Neighbours(5),
    "majority": Majority(),
}
REGRESSORS = {
    "linear": LeastSquares(),
    "depth-3 tree": RegressionTree(3),
    "full tree": RegressionTree(),
    "1-NN": NeighboursMean(1),
    "5-NN": NeighboursMean(5),
}
