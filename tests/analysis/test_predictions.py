"""The analyses that read predictions."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

from pytest_mlexp import Dataset, Lab, UsageError
from pytest_mlexp.scores.rows import FoldPredictions
from tests.analysis.planted import Planted

X, Y = load_wine(return_X_y=True)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(db=tmp_path_factory.mktemp("lab") / "results.db") as lab:
        yield lab


def decompose(y, predictions, classes=None, weights=None):
    folds = [
        FoldPredictions(
            repeat=repeat,
            fold=0,
            rows=np.arange(len(y)),
            y=y,
            weights=weights,
            groups=None,
            problem=SimpleNamespace(classes=classes),
            values={"predict": predicted},
        )
        for repeat, predicted in enumerate(predictions)
    ]
    frame = Planted().add([0, 0], folds=folds).results.bias_variance()
    return frame.loc[0, ["loss", "bias", "variance"]].tolist()


@pytest.mark.parametrize("repeats", [2, 20])
def test_squared_loss_splits_as_planted_however_few_the_repeats(repeats):
    rng = np.random.default_rng(0)
    y = rng.normal(size=20_000)

    found = decompose(y, y + 0.5 + rng.normal(size=(repeats, len(y))))

    assert found == pytest.approx([1.25, 0.25, 1], abs=0.03)


@pytest.mark.parametrize("repeats", [2, 20])
def test_zero_one_loss_splits_as_planted_however_few_the_repeats(repeats):
    classes = np.array(["no", "yes"], dtype=object)
    guesses = np.random.default_rng(0).choice(classes, (repeats, 20_000), p=[0.3, 0.7])

    found = decompose(classes.repeat([0, 20_000]), guesses, classes)

    assert found == pytest.approx([0.3, 0.3**2, 0.3 * 0.7], abs=0.01)


def test_weights_count():
    found = decompose(np.zeros(2), np.array([[1.0, 0], [1, 0]]), weights=np.array([3.0, 1]))

    assert found == pytest.approx([0.75, 0.75, 0])


def test_the_variance_is_half_the_disagreement_between_two_fits(lab):
    splits = list(ShuffleSplit(6, train_size=0.3, random_state=0).split(X))
    model, votes = KNeighborsClassifier(1), {}
    for train, test in splits:
        for row, label in zip(
            test, clone(model).fit(X[train], Y[train]).predict(X[test]), strict=True
        ):
            votes.setdefault(row, []).append(label)
    votes = {row: labels for row, labels in votes.items() if len(labels) > 1}
    differ = [np.mean([a != b for a, b in combinations(v, 2)]) for v in votes.values()]
    wrong = [np.mean(labels != Y[row]) for row, labels in votes.items()]

    frame = lab.evaluate(model, Dataset(X, Y, name="wine"), cv=splits).bias_variance()

    assert frame.loc[0, ["loss", "variance", "examples"]].tolist() == pytest.approx(
        [np.mean(wrong), np.mean(differ) / 2, len(votes)]
    )


def test_one_prediction_an_example_is_refused(lab):
    results = lab.evaluate(GaussianNB(), Dataset(X, Y, name="wine"), cv=3)

    with pytest.raises(UsageError, match="repeated splits"):
        results.bias_variance()
    with pytest.raises(UsageError, match="difference"):
        (results - results).bias_variance()


@pytest.mark.parametrize("part", ["test", "train"])
def test_margins_equal_a_count_of_the_members_votes(lab, part):
    members = {"bayes": GaussianNB(), "near": KNeighborsClassifier(), "mean": NearestCentroid()}
    vote = VotingClassifier(list(members.items()))
    train, test = np.arange(0, len(Y), 2), np.arange(1, len(Y), 2)
    rows = train if part == "train" else test
    ballots = np.array(
        [clone(m).fit(X[train], Y[train]).predict(X[rows]) for m in members.values()]
    ).T
    expected = [
        np.mean(cast == true) - max(np.mean(cast == c) for c in range(3) if c != true)
        for cast, true in zip(ballots, Y[rows], strict=True)
    ]
    results = lab.evaluate(
        {"vote": vote}, Dataset(X, Y, name="wine"), cv=[(train, test)], score_train=True
    )

    frame = (results.train if part == "train" else results).margins()

    assert list(frame) == ["algorithm", "dataset", "repeat", "fold", "row", "margin"]
    assert frame["row"].tolist() == rows.tolist()
    assert frame["margin"].tolist() == pytest.approx(expected)
