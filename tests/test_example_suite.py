"""The examples' small learners and data, against independent answers."""

import json
from itertools import combinations, permutations, product
from pathlib import Path

import numpy as np
import pytest
from scipy.io import arff
from scipy.stats import norm
from sklearn.dummy import DummyClassifier

from example_suite import uci
from example_suite.apriori import frequent_itemsets
from example_suite.decision_list import DecisionList, count_lists
from example_suite.lending import loans, model
from example_suite.problems import two_gaussians
from example_suite.weather import ANY, PLAYED, Rule, all_rules, version_space
from pytest_mlexp import DataError

BITS = np.array(list(product([0, 1], repeat=3)))


def every_decision_list(bits):
    for length in range(bits + 1):
        for order, values, labels in product(
            permutations(range(bits), length),
            product([0, 1], repeat=length),
            product([0, 1], repeat=length + 1),
        ):
            yield list(zip(order, values, labels[:-1], strict=True)), labels[-1]


def outputs(rules, default):
    return tuple(
        next((label for bit, value, label in rules if row[bit] == value), default) for row in BITS
    )


@pytest.mark.parametrize("bits", range(5))
def test_the_count_of_decision_lists_matches_an_enumeration(bits):
    assert count_lists(bits) == len(list(every_decision_list(bits)))


def test_the_learner_fits_exactly_the_functions_that_are_decision_lists():
    lists = list(every_decision_list(3))
    expressible = {outputs(*each) for each in lists}

    for function in product([0, 1], repeat=len(BITS)):
        if function in expressible:
            learned = DecisionList().fit(BITS, np.array(function))
            assert tuple(learned.predict(BITS)) == function
            assert (learned.rules_, learned.default_) in lists
        else:
            with pytest.raises(ValueError, match="No decision list"):
                DecisionList().fit(BITS, np.array(function))


@pytest.mark.parametrize("min_support", [0.05, 0.2, 0.5, 1])
def test_apriori_finds_what_trying_every_set_finds(min_support):
    bought = np.random.default_rng(0).random((40, 7)) < 0.6
    expected = [
        items
        for size in range(1, 8)
        for items in combinations(range(7), size)
        if bought[:, items].all(axis=1).mean() >= min_support
    ]

    assert frequent_itemsets([set(np.flatnonzero(row)) for row in bought], min_support) == expected


def test_there_are_288_distinct_weather_rules():
    assert len(set(all_rules())) == len(all_rules()) == 288


def test_one_example_leaves_one_rule_of_each_opposite_pair():
    assert len(version_space([next(iter(PLAYED.items()))])) == 144


def test_the_version_space_holds_the_two_ways_to_say_a_concept():
    calm = [(day, day[3] == "calm") for day in PLAYED]

    assert set(version_space(calm)) == {
        Rule((ANY, ANY, ANY, "calm"), play=True),
        Rule((ANY, ANY, ANY, "windy"), play=False),
    }


def test_the_weather_days_are_the_published_ones(shared_data):
    rows, _ = arff.loadarff(shared_data / "uci_extra" / "weather.nominal.arff")
    words = {"TRUE": "windy", "FALSE": "calm"}
    cells = [[words.get(cell.decode(), cell.decode()) for cell in row] for row in rows]

    assert {tuple(day): play == "yes" for *day, play in cells} == PLAYED


@pytest.mark.parametrize("n_features", [1, 20])
def test_two_gaussians_have_the_stated_least_error(n_features):
    X, y = two_gaussians(50_000, n_features, random_state=0)

    assert np.mean((X.sum(axis=1) > 0) != y) == pytest.approx(norm.cdf(-2), abs=0.003)


def test_the_uci_problems_have_their_published_shapes(shared_data):
    expected = json.loads((shared_data / "uci" / "expected.json").read_text())
    shapes = {
        name.removesuffix(".arff"): (
            facts["rows"],
            facts["features"] - len(facts["drop_columns"]),
            facts["classes"],
        )
        for name, facts in expected.items()
    }

    assert {
        dataset.name: (*dataset.X.shape, len(set(dataset.y)))
        for dataset in uci.problems(shared_data / "uci")
    } == {**shapes, "votes1": (435, 15, 2)}


def test_a_missing_uci_file_is_an_error(lab, tmp_path):
    with pytest.raises(DataError, match=r"audiology\.arff"):
        lab.evaluate(DummyClassifier(), uci.problems(tmp_path))


def test_the_guides_first_suite_runs_on_a_csv_file_in_under_15_lines(project):
    guide = (Path(__file__).parents[1] / "docs" / "shipping.md").read_text(encoding="utf-8")
    suite = guide.split("```text\n")[1].partition("```")[0]
    loans.table(range(12)).to_csv(project.path / "loans.csv", index=False)
    project.write("model.py", Path(model.__file__).read_text(encoding="utf-8"))
    project.write("test_loans.py", suite.replace("LOANS, metrics", "LOANS, cv=2, metrics"))

    run = project.run("--mlexp-update-baseline")

    assert run.code == 0, run.output
    assert len(suite.splitlines()) < 15
