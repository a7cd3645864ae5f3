import numpy as np
import pytest
from scipy.stats import kstest, randint, uniform
from sklearn.datasets import load_wine, make_classification, make_moons
from sklearn.ensemble import BaggingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import DataError, Dataset, Space, UsageError
from pytest_mlexp.spec.space import sample_points

TREE = DecisionTreeClassifier()
TREES = Space(TREE, max_depth=randint(1, 12), criterion=["gini", "entropy"], splitter="random")
MOONS = Space(make_moons, n_samples=randint(20, 60), noise=0.3)
WINE = Dataset.from_sklearn("wine")


def points(algorithms, datasets, samples=5, seed=0):
    return list(sample_points(algorithms, datasets, samples, seed))


def summary(found, seed=0):
    return [(p.index, p.values, p.dataset.name, p.dataset.load(seed).key) for p in found]


def test_a_point_holds_what_its_values_say():
    for point in points({"tree": TREES}, [MOONS]):
        assert point.values == {
            "max_depth": point.estimator.max_depth,
            "criterion": point.estimator.criterion,
            "n_samples": len(point.dataset.y),
        }
        assert {type(value) for value in point.values.values()} == {int, str}
        assert point.estimator.splitter == "random"
    assert TREE.get_params() == DecisionTreeClassifier().get_params()


def test_algorithms_share_each_dataset_and_datasets_take_turns():
    found = points({"tree": TREES, "plain": TREE}, [MOONS, WINE], samples=3)
    assert [point.algorithm for point in found] == ["tree", "plain"] * 3
    assert [point.dataset.name for point in found[::2]] == ["make_moons#0", "wine", "make_moons#2"]
    assert all(a.dataset is b.dataset for a, b in zip(found[::2], found[1::2], strict=True))


def test_only_the_seed_changes_earlier_points():
    before = summary(points({"tree": TREES}, [MOONS]))
    more = points({"first": Space(TREE, min_samples_leaf=[1, 2]), "renamed": TREES}, [MOONS], 9)
    assert summary([point for point in more if point.algorithm == "renamed"][:5]) == before
    assert summary(points({"tree": TREES}, [MOONS], seed=1), seed=1) != before


def test_dimensions_are_independent_draws_from_their_distributions():
    space = Space(TREE, ccp_alpha=uniform(), max_features=uniform(), max_depth=range(1, 4))
    draws = np.array([list(p.values.values()) for p in points({"tree": space}, [WINE], 300)])
    assert kstest(draws[:, 0], "uniform").pvalue > 0.001
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.2
    assert set(draws[:, 2]) == {1, 2, 3}


@pytest.mark.parametrize("generator", [make_moons, lambda: (np.random.rand(9, 2), [0, 1, 2] * 3)])
def test_points_with_equal_settings_get_independent_data(generator):
    space = Space(generator, **({"noise": 0.1} if generator is make_moons else {}))
    assert len({point.dataset.load(0).origin for point in points({"t": TREE}, [space])}) == 5


def test_a_tuple_is_fixed_and_a_list_of_tuples_varies():
    fixed = Space(MLPClassifier(), hidden_layer_sizes=(4, 2))
    varied = Space(MLPClassifier(), hidden_layer_sizes=[(4, 2)])
    first, second = points({"fixed": fixed, "varied": varied}, [WINE], samples=1)
    assert first.estimator.hidden_layer_sizes == second.estimator.hidden_layer_sizes == (4, 2)
    assert (first.values, second.values) == ({}, {"hidden_layer_sizes": "(4, 2)"})


def test_a_replaced_step_gets_its_own_parameters():
    space = Space(BaggingClassifier(TREE), max_depth=[2], estimator=[TREE])
    (point,) = points({"bagging": space}, [WINE], samples=1)
    assert (point.estimator.estimator.max_depth, TREE.max_depth) == (2, None)


def test_a_variation_is_a_part_of_the_real_dataset_and_keeps_its_origin():
    X, y = load_wine(return_X_y=True)
    base = Dataset(X, y, name="wine", groups=np.arange(178), positive=2)
    space = Space(base, n_samples=[50], n_features=[4], label_noise=0.2)
    tables = [point.dataset.load(0) for point in points({"tree": TREE}, [space])]
    assert len({table.key for table in tables}) == 5
    for table in tables:
        rows = table.groups
        assert table.X.shape == (50, 4)
        assert all(column in X[rows].T.tolist() for column in table.X.T.tolist())
        assert (table.y == y[rows]).all()
        assert (table.origin, table.positive) == (WINE.load(0).origin, 2)


def test_a_variation_leaves_the_original_and_its_task_alone():
    X = np.random.default_rng(0).random((40, 3))
    base = Dataset(X, np.arange(40), name="counts")
    before = base.load(0).key
    space = Space(base, feature_noise=1, missing_values=0.5, irrelevant_features=2)
    noisy, small = points({"tree": TREE}, [space, Space(base, n_samples=5)], samples=2)
    assert noisy.dataset.X.shape == (40, 5)
    assert not np.isnan(noisy.dataset.X).any()
    assert small.dataset.load(0).task is None
    assert base.load(0).key == before


@pytest.mark.parametrize("dimension", [{"n_samples": [500]}, {"n_features": [14]}])
def test_a_variation_larger_than_the_dataset_fails_as_that_point(dimension):
    (point,) = points({"tree": TREE}, [Space(WINE, **dimension)], samples=1)
    with pytest.raises(DataError, match=f"wine#0.*{next(iter(dimension))}="):
        point.dataset.load(0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Space(TREE, depth=[1]), "no parameter 'depth'"),
        (lambda: Space(TREE, max_depth=[]), "no values"),
        (lambda: Space(DecisionTreeClassifier), "not a class"),
        (lambda: Space(make_moons, rows=[1]), "'rows'"),
        (lambda: Space(make_moons, random_state=0), "not independent"),
        (lambda: Space(WINE, rows=[1]), "'n_samples'"),
        (lambda: sample_points({"t": TREE}, [WINE], 0, 0), "samples"),
        (lambda: sample_points({"t": TREE}, [], 1, 0), "at least one"),
        (lambda: sample_points({"t": TREE}, [TREES], 1, 0), "among the datasets"),
        (lambda: sample_points({"m": MOONS}, [WINE], 1, 0), "Space of datasets"),
        (
            lambda: sample_points(
                {"net": Space(MLPClassifier(), shuffle=[True])},
                [Space(make_classification, shuffle=[True])],
                1,
                0,
            ),
            "Both the algorithm 'net' and a dataset vary along 'shuffle'",
        ),
    ],
)
def test_mistakes_are_refused_before_any_point_is_drawn(make, message):
    with pytest.raises(UsageError, match=message):
        make()
