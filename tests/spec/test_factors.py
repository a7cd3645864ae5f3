import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import BaggingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import (
    Dataset,
    Factor,
    FeatureNoise,
    IrrelevantFeatures,
    LabelNoise,
    MissingValues,
    Parameter,
    RedundantFeatures,
    Shift,
    TrainSize,
    UsageError,
)
from pytest_mlexp.data.content import content_key
from pytest_mlexp.data.table import Rows
from pytest_mlexp.spec.levels import to_level

pytestmark = pytest.mark.filterwarnings("error")

ARRAY = np.random.default_rng(0).normal(size=(1200, 3)) * [1, 10, 100]
FRAME = pd.DataFrame(
    {
        "size": ARRAY[:, 1],
        "count": np.arange(1200) % 7,
        "colour": pd.Categorical(["red", "blue"] * 600),
        "word": ["a", "b", "c"] * 400,
        "flag": ARRAY[:, 0] > 0,
    }
)
TEXTS = [f"text {row}" for row in range(1200)]
Y = np.array((["a"] * 79 + ["b"] * 20 + ["c"]) * 12, dtype=object)
FIELDS = ("X", "y", "positions", "groups", "sample_weight")


def fold(X=ARRAY, y=Y):
    rows = np.arange(1200)
    whole = Rows(X=X, y=y, positions=rows, groups=rows // 10, sample_weight=rows + 1.0)
    return whole.take(rows[:1000]), whole.take(rows[1000:])


def apply(kind, level, X=ARRAY, y=Y, **options):
    """Return the fold under a factor, and the names of the fields that it changed."""
    factor = kind([level], **options)
    factor.check(Dataset(X, y, name="d").load(0), 1000)
    after = factor.apply(*fold(X, y), level, np.random.default_rng(1))
    changed = {
        f"{part}.{field}"
        for part, old, new in zip(("train", "test"), fold(X, y), after, strict=True)
        for field in FIELDS
        if content_key(getattr(old, field)) != content_key(getattr(new, field))
    }
    return *after, changed


@pytest.mark.parametrize("X", [ARRAY, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize(
    ("kind", "name", "neutral"),
    [
        (LabelNoise, "label_noise", 0),
        (TrainSize, "train_size", 1.0),
        (FeatureNoise, "feature_noise", 0),
        (MissingValues, "missing_values", 0),
        (IrrelevantFeatures, "irrelevant_features", 0),
        (RedundantFeatures, "redundant_features", 0),
        (Shift, "shift", 0),
    ],
)
def test_the_neutral_level_changes_nothing(kind, name, neutral, X):
    assert kind.name == name
    assert apply(kind, neutral, X)[2] == set()
    assert kind is TrainSize or kind.order > TrainSize.order


@pytest.mark.parametrize("X", [ARRAY, TEXTS], ids=["array", "text"])
def test_label_noise_flips_an_exact_nested_share_of_training_labels(X):
    (low, _, changed), (high, _, _) = apply(LabelNoise, 0.1, X), apply(LabelNoise, 0.3, X)
    flipped = low.y != Y[:1000]
    assert changed == {"train.y"}
    assert (flipped.sum(), (high.y != Y[:1000]).sum()) == (100, 300)
    assert (high.y[flipped] == low.y[flipped]).all()
    assert set(high.y[(high.y != Y[:1000]) & (Y[:1000] == "a")]) == {"b", "c"}


@pytest.mark.parametrize("X", [ARRAY, FRAME, TEXTS, sparse.csr_array(ARRAY)], ids=type)
def test_train_size_takes_nested_stratified_rows_and_keeps_them_aligned(X):
    tiny, small, half = (apply(TrainSize, level, X)[0] for level in (3, 100, 0.5))
    assert sorted(tiny.y) == ["a", "b", "c"]
    assert pd.Series(small.y).value_counts().to_dict() == {"a": 79, "b": 20, "c": 1}
    assert set(tiny.positions) < set(small.positions) < set(half.positions)
    assert len(half.y) == 500
    assert (np.diff(half.positions) > 0).all()
    assert content_key(vars(half)) == content_key(vars(fold(X)[0].take(half.positions)))
    assert apply(TrainSize, 3, X)[2] == {f"train.{field}" for field in FIELDS}


def test_train_size_does_not_favour_rare_values_of_a_quantity():
    y = np.where(np.arange(1200) % 10, 0, np.arange(1200))
    assert (apply(TrainSize, 100, y=y)[0].y == 0).mean() > 0.75


def test_feature_noise_is_scaled_to_each_training_feature():
    train, _, changed = apply(FeatureNoise, 0.5)
    noise = train.X - ARRAY[:1000]
    assert changed == {"train.X"}
    assert noise.std(axis=0) == pytest.approx([0.5, 5, 50], rel=0.1)
    np.testing.assert_allclose(apply(FeatureNoise, 1)[0].X - ARRAY[:1000], 2 * noise)


def test_feature_noise_leaves_categories_and_gaps_alone():
    frame = FRAME.assign(size=FRAME["size"].mask(FRAME["flag"]), empty=np.nan)
    train, _, _ = apply(FeatureNoise, 0.5, frame)
    same = [name for name in frame if train.X[name].equals(frame[name][:1000])]
    assert same == ["colour", "word", "flag", "empty"]
    assert train.X.isna().equals(frame[:1000].isna())


@pytest.mark.parametrize("X", [ARRAY, ARRAY.astype(int), ARRAY.astype(str), FRAME], ids=type)
def test_missing_values_blanks_nested_training_cells(X):
    (low, _, changed), (high, _, _) = apply(MissingValues, 0.1, X), apply(MissingValues, 0.4, X)
    few, many = np.asarray(pd.isna(low.X)), np.asarray(pd.isna(high.X))
    assert changed == {"train.X"}
    assert many.mean(axis=0) == pytest.approx(0.4, abs=0.06)
    assert many[few].all()
    assert (np.asarray(high.X)[~many] == np.asarray(X)[:1000][~many]).all()


@pytest.mark.parametrize("X", [ARRAY, pd.DataFrame(ARRAY), sparse.csr_array(ARRAY)], ids=type)
def test_irrelevant_features_are_appended_to_both_parts(X):
    def dense(rows):
        return rows.X.toarray() if sparse.issparse(X) else np.asarray(rows.X)

    train, test, changed = apply(IrrelevantFeatures, 4, X)
    both = np.vstack([dense(train), dense(test)])
    assert changed == {"train.X", "test.X"}
    assert type(train.X) is type(X)
    np.testing.assert_array_equal(both[:, :3], ARRAY)
    np.testing.assert_allclose(np.cov(both[:, 3:].T), np.eye(4), atol=0.15)
    np.testing.assert_array_equal(dense(apply(IrrelevantFeatures, 2, X)[0]), dense(train)[:, :5])
    assert DecisionTreeClassifier(max_depth=1).fit(train.X, train.y).n_features_in_ == 7


def test_redundant_features_copy_one_column_in_both_parts():
    train, test, changed = apply(RedundantFeatures, 2, FRAME, column="colour")
    expected = FRAME.assign(redundant_0=FRAME["colour"], redundant_1=FRAME["colour"])
    assert changed == {"train.X", "test.X"}
    pd.testing.assert_frame_equal(pd.concat([train.X, test.X]), expected)
    train, test, _ = apply(RedundantFeatures, 2)
    both = np.vstack([train.X, test.X])
    assert any(np.array_equal(both, ARRAY[:, [0, 1, 2, i, i]]) for i in range(3))


def test_shift_moves_only_the_numeric_test_features():
    _, test, changed = apply(Shift, 2, FRAME)
    numeric = ["size", "count"]
    moved = (test.X[numeric] - FRAME[numeric][1000:]) / FRAME[numeric][:1000].std(ddof=0)
    assert changed == {"test.X"}
    np.testing.assert_allclose(moved.abs(), 2)
    np.testing.assert_allclose(moved.std(), 0, atol=1e-12)
    assert test.X.drop(columns=numeric).equals(FRAME.drop(columns=numeric)[1000:])


def test_parameter_finds_full_and_bare_names_and_leaves_the_data_alone():
    for name in ("max_depth", "decisiontreeclassifier__max_depth"):
        factor = Parameter(name, [3])
        pipeline = factor.configure(make_pipeline(StandardScaler(), DecisionTreeClassifier()), 3)
        assert (factor.name, pipeline[-1].max_depth) == (name, 3)
    assert apply(lambda levels: Parameter("max_depth", levels), 3)[2] == set()


def test_parameter_prefers_the_outer_estimator_and_shares_no_level():
    tree = DecisionTreeClassifier()
    bagging = Parameter("estimator", [tree]).configure(BaggingClassifier(), tree)
    bagging = Parameter("max_features", [2]).configure(bagging, 2)
    assert bagging.estimator is not tree
    assert (bagging.max_features, bagging.estimator.max_features) == (2, None)


def test_a_parameter_cannot_take_over_a_column_of_the_results():
    factor = Parameter("metric", ["cosine"])
    assert factor.name == "param_metric"
    assert factor.configure(KNeighborsClassifier(), "cosine").metric == "cosine"


def test_an_unknown_or_ambiguous_parameter_is_explained():
    with pytest.raises(UsageError, match=r"no parameter 'depth'.*'max_depth'"):
        Parameter("depth", [1]).configure(DecisionTreeClassifier(), 1)
    with pytest.raises(UsageError, match="standardscaler-1__copy"):
        Parameter("copy", [True]).configure(make_pipeline(StandardScaler(), StandardScaler()), True)


def test_a_new_factor_takes_a_few_lines():
    class CoarseValues(Factor):
        def change_training(self, X, y, level, rng):
            return X.round(level), y

    class FirstRows(Factor):
        def change_training(self, X, y, level, rng):
            return X[:level], y[:level]

    train, _, changed = apply(CoarseValues, 0)
    assert (CoarseValues.name, changed) == ("coarse_values", {"train.X"})
    np.testing.assert_array_equal(train.X, ARRAY[:1000].round())
    with pytest.raises(UsageError, match=r"train\.take"):
        apply(FirstRows, 5)


@pytest.mark.parametrize(
    ("kind", "levels"),
    [
        (LabelNoise, 0.2),
        (LabelNoise, []),
        (LabelNoise, [0, 0.0]),
        (LabelNoise, [20]),
        (MissingValues, [np.nan]),
        (TrainSize, [0]),
        (TrainSize, [50.0]),
        (FeatureNoise, [-1]),
        (IrrelevantFeatures, [1.5]),
        (Shift, ["far"]),
    ],
)
def test_bad_levels_are_refused_at_once(kind, levels):
    with pytest.raises(UsageError, match=kind.__name__):
        kind(levels)


@pytest.mark.parametrize(
    ("kind", "level", "options", "message"),
    [
        (TrainSize, 1001, {}, "only 1000"),
        (LabelNoise, 0.1, {"y": ARRAY[:, 0] + ARRAY[:, 1]}, "class labels"),
        (FeatureNoise, 1, {"X": FRAME[["word"]]}, "numeric feature"),
        (MissingValues, 0.1, {"X": sparse.csr_array(ARRAY)}, "dense"),
        (Shift, 1, {"X": TEXTS}, "table of rows and columns"),
        (IrrelevantFeatures, 1, {"X": TEXTS}, "table of rows and columns"),
        (RedundantFeatures, 1, {"X": FRAME, "column": "color"}, "'colour'"),
    ],
)
def test_data_that_does_not_suit_a_factor_is_explained(kind, level, options, message):
    with pytest.raises(UsageError, match=message):
        apply(kind, level, **options)


def test_levels_become_exact_builtins():
    values = [np.float64(0.5), np.int8(1), np.True_, np.str_("a"), None, (5, 5), np.mean]
    levels = [to_level(value) for value in values]
    assert levels == [0.5, 1, True, "a", None, "(5, 5)", "mean"]
    assert [type(level) for level in levels[:4]] == [float, int, bool, str]
    assert TrainSize(np.array([5, 10])).levels == (5, 10)


def test_one_row_beside_shares_is_taken_for_a_slip():
    with pytest.raises(UsageError, match=r"write 1\.0"):
        TrainSize([0.5, 1])
    assert TrainSize([1, 10]).levels == (1, 10)
    assert TrainSize([10, 1.0]).levels == (10, 1.0)
