"""The suite of a team that ships a model of loan defaults. docs/shipping.md walks through it.

pytest example_suite/lending --mlexp                     against the committed baseline
pytest example_suite/lending --mlexp --mlexp-base main   against the model on main
"""

import pytest

from pytest_mlexp import Metric

from . import loans
from .model import make_model

HISTORY = loans.dataset(range(12), "history")
LAST_MONTH = loans.dataset(range(12, 16), "last month")


def loss_per_loan(y, probabilities, meta):
    """A default that was let through costs its amount, and a good loan refused a tenth of it."""
    refused = probabilities[:, 1] > 1 / 11  # where the two risks are equal
    return (meta["amount"] * ((y > refused) + 0.1 * (y < refused))).mean()


@pytest.fixture(scope="module")
def recipe(mlexp):
    """The way that the model is trained, cross-validated on all that is known."""
    metrics = ["roc_auc", "log_loss", "recall"]
    return mlexp.evaluate({"model": make_model()}, HISTORY, cv=5, metrics=metrics)


@pytest.fixture(scope="module")
def files(mlexp):
    """Two fitted models on loans that neither has seen. A team would load them with joblib."""
    first_week = loans.dataset([0], "first week")
    models = {
        "champion": make_model(degree=1).fit(first_week.X[:200], first_week.y[:200]),
        "challenger": make_model().fit(HISTORY.X, HISTORY.y),
    }
    money = Metric(loss_per_loan, of="predict_proba", greater_is_better=False)
    return mlexp.score(models, LAST_MONTH, metrics={"log_loss": "log_loss", "money": money})


def test_the_model_has_not_got_worse(recipe):
    assert recipe.no_regression(margin={"roc_auc": 0.005, "log_loss": 0.01, "recall": 0.02})


def test_it_works_in_every_region(recipe):
    assert recipe.by("region").at_least(0.75, metric="roc_auc")


def test_it_finds_defaults_alike_in_both_sexes(recipe):
    assert recipe.by("sex").differ_by_at_most(0.05, metric="recall")


def test_the_challenger_is_better(files):
    assert files["challenger"].beats(files["champion"])


def test_the_challenger_costs_no_more(files):
    assert files["challenger"].no_worse_than(files["champion"], 0.05, relative=True, metric="money")


def test_no_region_pays_for_the_change(files):
    challenger = files["challenger"].by("region")

    assert challenger.no_worse_than(files["champion"], margin=0.02, metric="accuracy", strict=False)


def test_the_challenger_is_fit_to_serve(files):
    assert files["challenger"].at_most(0.05, metric="calibration_error")
    assert files["challenger"].at_most(100_000, metric="model_size")
