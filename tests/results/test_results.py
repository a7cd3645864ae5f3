import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pytest_mlexp import Results, UsageError
from pytest_mlexp.analysis.ranking import rank
from pytest_mlexp.results.results import selection_of
from tests.results.memory import Memory, design, scores, two_arms

MEANS = {"tree": 0.7, "forest": 0.8}


@pytest.fixture
def source():
    source = Memory()
    for depth, (name, mean) in enumerate(MEANS.items()):
        for dataset, rows in (("small", 100), ("large", 1000)):
            for noise in (0, 0.1, 0.1 + 0.2):
                source.add(
                    name,
                    dataset,
                    scores(mean - noise * mean, rows, 10),
                    cv=design(2, 5, rows),
                    factors={"noise": noise},
                    parameters={"depth": depth or None},
                )
    return source


@pytest.fixture
def sweep():
    source = Memory()
    for point in range(8):
        for name, mean in MEANS.items():
            error = "ValueError: bad" if (name, point) == ("forest", 2) else None
            factors = {"point": point, "size": 10 * point}
            values = [] if error else scores(mean + point / 100, point)
            source.add(name, f"made{point}", values, factors=factors, error=error)
    return source.results


@pytest.mark.parametrize(
    ("conditions", "count"),
    [
        ({"dataset": "small"}, 6),
        ({"noise": 0.3}, 4),
        ({"noise": [0, 0.1]}, 8),
        ({"noise": (0.1, None)}, 8),
        ({"noise": (None, 0.1), "algorithm": "tree"}, 4),
        ({"noise": lambda level: level > 0}, 8),
        ({"depth": None}, 6),
        ({"depth": (1, 5)}, 6),
        ({"n_rows": (500, None)}, 6),
    ],
)
def test_where_selects(source, conditions, count):
    assert len(source.results.where(**conditions).series) == count


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"noise": 0.5}, "No results have noise=0.5"),
        ({"algorithm": ["tree", "forrest"]}, "forrest.*'tree', 'forest'"),
        ({"noice": 0}, "Try noise"),
        ({"dataset": ("small", "large")}, "as a list"),
        ({"noise": []}, "empty list"),
    ],
)
def test_a_selection_that_matches_nothing_is_an_error(source, conditions, message):
    with pytest.raises(UsageError, match=message):
        source.results.where(**conditions)


def test_the_frame_has_a_row_a_score_and_a_column_a_factor(source):
    frame = source.results.frame()
    assert list(frame) == ["algorithm", "dataset", "repeat", "fold", "metric", "value", "noise"]
    assert frame["value"].tolist() == np.concatenate(list(source.held.values())).tolist()
    assert frame.loc[7, ["repeat", "fold"]].tolist() == [1, 2]
    assert source.requests == [(12, None, False)]


def test_the_table_and_the_mean_agree_with_the_frame(source):
    results = source.results
    expected = results.frame().pivot_table("value", ["dataset", "noise"], "algorithm")
    pd.testing.assert_frame_equal(results.table(), expected, check_like=True)
    assert results.where(noise=0).table().loc["small", "tree"] == pytest.approx(0.7)
    assert results["tree"].mean() == pytest.approx(expected["tree"].mean())


def test_the_mean_weighs_datasets_alike_whatever_their_folds():
    source = Memory().add("a", "x", [0.5] * 100).add("a", "y", [1.0] * 2, cv=design(1, 2))
    assert source.results.mean() == 0.75


def test_differences_of_differences_take_one_request(source):
    gap = source.results["forest"] - source.results["tree"]
    closed = gap.where(noise=0) - gap.where(noise=0.1)
    assert closed.mean() == pytest.approx(0.1 - 0.09)
    assert source.requests == [(8, None, False)]
    assert "noise" not in closed.frame()
    assert closed.at_least(0).record.claim.startswith(
        "(forest - tree)[noise=0] - (forest - tree)[noise=0.1] is at least 0"
    )


def test_one_side_of_a_difference_may_stand_against_many(source):
    results = source.results
    drop = results - results.where(noise=0)
    assert drop["tree"].where(noise=0.1).mean() == pytest.approx(-0.07)
    assert (results["tree"] - results).algorithms == ["tree - tree", "tree - forest"]


def test_train_reads_the_training_scores(source):
    results = source.results
    assert (results.train - results)["tree"].mean() == pytest.approx(0.1)
    assert (results["forest"] - results["tree"]).train.where(noise=0).mean() == pytest.approx(0.1)


def test_a_difference_has_no_predictions():
    a, b = two_arms(0.1)
    with pytest.raises(UsageError, match="a - b is a difference"):
        (a - b).predictions()


def test_the_repr_reads_no_scores(source):
    assert repr(source.results.where(noise=[0, 0.1])) == (
        "<Results of tree, forest on small, large; noise: 0, 0.1; noise in [0, 0.1]>"
    )
    assert source.requests == []


@pytest.mark.parametrize(
    "read",
    [
        Results.mean,
        Results.table,
        Results.frame,
        Results.ranking,
        lambda results: results["tree"].beats(results["forest"]),
        lambda results: (results["tree"] - results["forest"]).mean(),
        lambda results: results.where(n_rows=(1, None)).mean(),
    ],
)
def test_failed_points_are_never_dropped_silently(sweep, read):
    with pytest.raises(UsageError, match=r"1 of these \d+ points failed.*without_failed.*bad"):
        read(sweep)


def test_failed_points_can_be_left_out_and_are_then_counted(sweep):
    assert sweep.failed[["algorithm", "point", "error"]].values.tolist() == [
        ["forest", 2, "ValueError: bad"]
    ]
    assert sweep.where(size=(30, None)).failed.empty
    rest = sweep.without_failed()
    for verdict in (rest["forest"].beats(rest["tree"]), (rest["forest"] - rest["tree"]).beats(0)):
        assert verdict
        assert len(verdict.record.rows) == 7
        assert "left out: 1 failed point" in str(verdict)
    assert rank(selection_of(rest)).datasets == 7


@pytest.fixture
def paper():
    values = np.random.default_rng(0).normal([0.6, 0.8, 0.7, 0.71], 0.05, (12, 4))
    return pd.DataFrame(values, [f"d{i}" for i in range(12)], list("wxyz"))


def test_a_papers_table_reads_back_and_supports_claims(paper):
    results = Results.from_table(paper)
    pd.testing.assert_frame_equal(results.table(), paper, check_names=False)
    expected = stats.wilcoxon(paper["x"], paper["y"], alternative="greater").pvalue
    assert results["x"].beats(results["y"]).p_value == pytest.approx(expected)
    losses = Results.from_table(paper, metric="loss", greater_is_better=False)
    assert losses["y"].beats(losses["x"]).p_value == pytest.approx(expected)
    with pytest.raises(UsageError, match='across="typical"'):
        results["x"].no_worse_than(results["y"], margin=0.1)


def test_a_frame_of_folds_gives_the_same_verdict_again():
    a, b = two_arms(0.02)
    again = Results.from_table(pd.concat([a.frame(), b.frame()]))
    assert again["a"].beats(again["b"]).interval == pytest.approx(a.beats(b).interval)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.reset_index(), "must be numbers"),
        (lambda table: pd.concat([table, table[:1]]), "more than one score"),
        (lambda table: table.to_numpy(), "needs a DataFrame"),
        (lambda table: table.mask(table > 0.85), "undefined for x on d"),
    ],
)
def test_a_bad_table_is_refused(paper, spoil, message):
    with pytest.raises(UsageError, match=message):
        Results.from_table(spoil(paper)).ranking()


def test_the_ranking_agrees_with_scipy_and_its_groups_with_its_p_values(paper):
    ranking = rank(selection_of(Results.from_table(paper)), test="nemenyi")
    assert ranking.chi2 == pytest.approx(stats.friedmanchisquare(*paper.T.to_numpy()).statistic)
    assert ranking.mean_ranks.to_dict() == paper.rank(axis=1, ascending=False).mean().to_dict()
    assert len(ranking.groups) > 1
    for one in paper:
        for other in paper:
            joined = any({one, other} <= set(group) for group in ranking.groups)
            assert joined == (ranking.nemenyi.loc[one, other] > 0.05)
    assert Results.from_table(paper).ranking().index[0] == "x"
    assert Results.from_table(paper, greater_is_better=False).ranking().index[0] == "w"


def test_a_ranking_refuses_an_unselected_factor(source):
    with pytest.raises(UsageError, match=r"where\(noise=0\)"):
        source.results.ranking()
