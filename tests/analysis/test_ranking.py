from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy import stats

from pytest_mlexp import Results, UsageError
from pytest_mlexp.analysis.ranking import rank
from pytest_mlexp.plots.ranks import LEAD_COLOURS
from pytest_mlexp.results.results import selection_of


def random_table(seed):
    """Steady algorithms a little apart, among erratic ones, so that groups skip neighbours."""
    rng = np.random.default_rng(seed)
    datasets, count = rng.integers(8, 20), rng.integers(3, 7)
    noise = rng.choice([0.005, 0.1], count) * rng.normal(size=(datasets, count))
    scores = rng.uniform(0.5, 0.7, (datasets, 1)) + rng.uniform(0, 0.06, count) + noise
    return pd.DataFrame(scores.round(2), columns=list("abcdef"[:count])).rename(index="d{}".format)


def leads_by_claims(results):
    """Holm's procedure, step by step, on the p-values of `beats`."""
    p = {(a, b): results[a].beats(results[b]).p_value for a, b in permutations(results, 2)}
    better_first = [min(both, both[::-1], key=p.get) for both in combinations(results, 2)]
    leads = dict.fromkeys(p, 0)
    for done, (a, b) in enumerate(sorted(better_first, key=p.get)):
        if 2 * p[a, b] > 0.05 / (len(better_first) - done):
            break
        leads[a, b], leads[b, a] = 1, -1
    return leads


def assert_figures_show(results, leads, **options):
    ranking = results.ranking(**options)
    ranks, groups = ranking["mean_rank"], ranking["groups"]
    diagram = results.plot.critical_difference(**options).axes[0]
    bars = [line.get_xdata() for line in diagram.lines if line.get_marker() == "o"]
    words = " ".join(text.get_text() for text in diagram.texts)
    for a, b in combinations(ranks.index, 2):
        spanned = any(low <= ranks[a] and ranks[b] <= high for low, high in bars)
        assert spanned + (f"{a} and {b}" in words) == (leads[a, b] == 0)
        assert bool(set(groups[a]) & set(groups[b])) == (leads[a, b] == 0)
    cells = results.plot.pairwise(**options).axes[0].collections[0]
    for square, colour in zip(cells.get_paths(), cells.get_facecolors(), strict=True):
        column, row = ranks.index[square.vertices[0].round().astype(int)]
        assert to_hex(colour) == LEAD_COLOURS[leads[row, column]]


@pytest.mark.parametrize("seed", range(12))
def test_no_bar_or_cell_contradicts_the_claims(seed):
    results = Results.from_table(random_table(seed), greater_is_better=bool(seed % 2))

    assert_figures_show(results, leads_by_claims(results))


def test_an_erratic_algorithm_between_two_that_differ_is_named_and_not_spanned():
    base = np.linspace(0.5, 0.8, 12)
    erratic = base + np.resize([0.1, -0.1], 12)
    table = pd.DataFrame({"a": base + 0.002, "b": base + 0.001, "c": base, "d": erratic})
    results = Results.from_table(table.rename(index=str))

    assert results.ranking()["mean_rank"].to_dict() == {"a": 1.5, "b": 2.5, "d": 2.5, "c": 3.5}
    assert rank(selection_of(results)).stray_pairs == [("a", "d"), ("d", "c")]
    assert_figures_show(results, leads_by_claims(results))


@pytest.mark.parametrize("seed", range(3))
def test_nemenyis_figures_follow_its_p_values(seed):
    results = Results.from_table(random_table(seed))
    ranking = rank(selection_of(results))
    ranks, differ = ranking.mean_ranks, (ranking.nemenyi <= 0.05) & (ranking.p_value <= 0.05)
    leads = {
        (a, b): np.sign(ranks[b] - ranks[a]) * differ[a][b] for a, b in permutations(results, 2)
    }

    assert_figures_show(results, leads, test="nemenyi")


def test_the_p_values_are_scipys_with_holms_adjustment():
    table = pd.DataFrame(np.random.default_rng(0).normal([1, 0, 0.5], size=(15, 3)))
    table = table.rename(index=str, columns=str)
    raw = {
        both: stats.wilcoxon(*(table[x] for x in both)).pvalue for both in combinations(table, 2)
    }
    adjusted = np.maximum.accumulate(np.sort([*raw.values()]) * [3, 2, 1]).clip(max=1)

    found = rank(selection_of(Results.from_table(table))).wilcoxon

    assert [found.loc[both] for both in sorted(raw, key=raw.get)] == pytest.approx(adjusted)


def test_an_unknown_test_is_refused():
    with pytest.raises(UsageError, match='"wilcoxon" or "nemenyi"'):
        Results.from_table(random_table(0)).ranking(test="sign")
