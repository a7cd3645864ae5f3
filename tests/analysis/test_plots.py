import subprocess
import sys
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.transforms import Bbox
from sklearn.ensemble import BaggingClassifier

from pytest_mlexp import Dataset, Results, UsageError, plots
from tests.analysis.planted import Planted, sweep
from tests.results.memory import Memory

AWKWARD = [
    "_hidden",
    r"$\nonsense{$",
    "<b>bold</b>",
    "W" * 80 + " one " + "W" * 80,
    "W" * 80 + " two " + "W" * 80,
]


def comparison(algorithms, datasets, greater_is_better=True):
    rng, source = np.random.default_rng(0), Planted(greater_is_better)
    for dataset in datasets:
        ease = rng.uniform(0.5, 0.8)
        for place, name in enumerate(algorithms):
            source.add(ease - 0.01 * place + 0.03 * rng.normal(size=5), name, dataset)
    return source.results


def names(count, stem):
    return [*AWKWARD, *(f"{stem} {number}" for number in range(count))][:count]


def drawn_text(figure):
    """Return each piece of text that drawing the figure puts on the page, with its box."""
    canvas, found = FigureCanvasAgg(figure), []
    canvas.draw()

    class Recorder(RendererAgg):
        def draw_text(self, gc, x, y, s, prop, angle, ismath=False, mtext=None):
            assert not ismath
            width, height, _ = self.get_text_width_height_descent(s, prop, ismath)
            y = self.height - y
            corners = (
                [[x - height, y], [x, y + width]] if angle else [[x, y], [x + width, y + height]]
            )
            found.append((s, Bbox(corners)))

    figure.set_layout_engine("none")
    figure.draw(Recorder(*figure.bbox.size, figure.dpi))
    return found


def assert_legible(figure):
    found, page = drawn_text(figure), figure.bbox.padded(2)
    assert [
        t for t, box in found if not (page.contains(*box.min) and page.contains(*box.max))
    ] == []
    assert [(a, b) for (a, x), (b, y) in combinations(found, 2) if x.fully_overlaps(y)] == []
    return " ".join(text for text, _ in found)


@pytest.mark.parametrize("datasets", [1, 100])
@pytest.mark.parametrize("plot", ["scatter", "differences"])
def test_two_arms_are_legible(plot, datasets):
    results = comparison(AWKWARD[:2], names(datasets, "dataset"))

    text = assert_legible(getattr(results.plot, plot)())

    assert "_hidden" in text
    assert r"$\nonsense{$" in text


@pytest.mark.parametrize(("algorithms", "datasets"), [(2, 2), (5, 10), (20, 100)])
@pytest.mark.parametrize("plot", ["critical_difference", "pairwise"])
def test_rankings_are_legible(plot, algorithms, datasets):
    results = comparison(names(algorithms, "algorithm"), names(datasets, "dataset"))

    assert "_hidden" in assert_legible(getattr(results.plot, plot)())


@pytest.mark.parametrize(
    "levels", [[1e-6, 1e-3, 1.0], [100_000, 200_000], [2, None], names(20, "level")]
)
@pytest.mark.parametrize("algorithms", [1, 20])
def test_curves_are_legible(algorithms, levels):
    source = Planted()
    for name in names(algorithms, "algorithm"):
        for place, level in enumerate(levels):
            source.add([place, place + 0.1], name, **{"$x$": level})

    text = assert_legible(source.results.plot.curve())

    assert "$x$" in text
    assert ("_hidden" in text) == (algorithms > 1 or "_hidden" in levels)


def test_a_sweeps_plots_are_legible():
    results = sweep(lambda **point: sum(point.values()), AWKWARD, 60)

    assert "(unexplained)" in assert_legible(results.plot.importance())
    assert " to " in assert_legible(results.plot.curve(AWKWARD[0], by=AWKWARD[1]))


def test_the_scatter_shows_errors_with_the_first_arm_upwards():
    table = pd.DataFrame({"a": [0.9, 0.8], "b": [0.7, 0.5]}, index=["x", "y"])

    figure = Results.from_table(table, metric="accuracy").plot.scatter()

    assert figure.axes[0].lines[0].get_xydata().ravel() == pytest.approx([0.3, 0.1, 0.5, 0.2])
    assert figure.axes[0].get_ylabel() == "error rate of a"
    assert figure.legends[0].get_texts()[0].get_text() == "a better (2)"


def test_differences_have_the_claims_intervals():
    results = comparison("ab", "xyz")
    rows = results["a"].beats(results["b"], across="each").record.rows

    segments = results.plot.differences().axes[0].collections[0].get_segments()

    assert {tuple(segment[:, 0]) for segment in segments} == {(r.low, r.high) for r in rows}


def test_the_bars_are_the_rankings_groups():
    results = comparison("abcdefg", names(20, "dataset"))
    ranking = results.ranking().explode("groups").groupby("groups")["mean_rank"]
    expected = {(ranks.min(), ranks.max()) for _, ranks in ranking if len(ranks) > 1}

    lines = results.plot.critical_difference().axes[0].lines

    assert len(expected) > 1
    assert {tuple(line.get_xdata()) for line in lines if line.get_marker() == "o"} == expected


def test_no_bar_covers_a_pair_that_differs():
    groups = [("a", "b"), ("c",)]

    lines = plots.critical_difference("abc", [1, 2, 3], groups).axes[0].lines

    assert [list(line.get_xdata()) for line in lines if line.get_marker() == "o"] == [[1, 2]]


def test_the_matrix_counts_wins_in_the_metrics_direction():
    table = pd.DataFrame({"worse": [2, 2, 2, 1], "better": [1, 1, 2, 2]}, index=list("wxyz"))

    axes = Results.from_table(table, greater_is_better=False).plot.pairwise().axes[0]

    assert [label.get_text() for label in axes.get_yticklabels()] == ["better [1]", "worse [2]"]
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (1, 0): "2",
        (0, 1): "1",
    }


def test_an_unclear_plot_is_refused():
    with pytest.raises(UsageError, match="compares two algorithms"):
        comparison("abc", "x").plot.scatter()
    with pytest.raises(UsageError, match="along which factor"):
        comparison("abc", "x").plot.curve()


def test_a_figure_shows_itself_without_pyplot():
    script = """
import sys
from pytest_mlexp import plots
assert "matplotlib" not in sys.modules
figure = plots.curve({"": plots.Line([1, 2], [3, 4])}, along="x", metric="y")
assert figure._repr_png_()[1:4] == b"PNG"
assert "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_notebook_shows_names_as_text():
    results = comparison(["<i>a</i>", "b"], ["<i>x</i>"])
    verdict = results["<i>a</i>"].beats(results["b"])

    for html in (results._repr_html_(), verdict._repr_html_()):
        assert "<i>" not in html
        assert "&lt;i&gt;x&lt;/i&gt;" in html
    assert f"{results['b'].mean():.4g}" in results._repr_html_()


def test_a_notebook_shows_failed_points():
    results = Planted().add([1], point=0).add([], point=1, error="it broke").results

    assert "it broke" in results._repr_html_()


def test_the_tradeoff_joins_the_points_that_nothing_dominates():
    points = {"slow": (9, 0.9), "bad": (5, 0.6), "quick": (1, 0.7), "_same": (3, 0.7)}

    figure = plots.tradeoff(points, metrics=["$time$", "score"], greater_is_better=[False, True])

    assert figure.axes[0].lines[0].get_xydata().tolist() == [[1, 0.7], [9, 0.9]]
    assert "_same" in assert_legible(figure)


def test_the_tradeoff_shows_each_algorithms_mean_over_the_datasets():
    source = Memory().add("a", "x", [0.5] * 100).add("a", "y", [0.7] * 100)
    source.add("b", "x", [0.9] * 100)
    with pytest.raises(UsageError, match="different datasets"):
        source.results.plot.tradeoff("error_rate")

    lines = source.add("b", "y", [0.7] * 100).results.plot.tradeoff("error_rate").axes[0].lines

    points = np.concatenate([line.get_xydata() for line in lines[1:]])
    assert points == pytest.approx(np.array([[0.4, 0.6], [0.2, 0.8]]))


def test_the_margins_are_drawn_as_a_cumulative_share(lab):
    results = lab.evaluate({"_bag": BaggingClassifier()}, Dataset.from_sklearn("wine"), cv=2)
    margins = results.margins()["margin"]

    figure = results.plot.margins()

    steps = figure.axes[0].lines[0].get_xydata()[1:-1]
    assert len(steps) > 3
    assert steps[:, 1] == pytest.approx([(margins <= x).mean() for x in steps[:, 0]])
    assert "_bag" in assert_legible(figure)


def test_plots_go_into_the_users_axes_and_leave_the_figure_as_it_was():
    figure = Figure(figsize=(15, 9), layout="tight")
    plot = comparison(["_a", "b"], "uvwxyz").plot
    methods = [plot.scatter, plot.differences, plot.critical_difference, plot.pairwise]
    methods += [plot.importance, partial(plot.curve, "dataset"), partial(plot.tradeoff, "score")]

    for method, axes in zip(methods, figure.subplots(2, 4).flat, strict=False):
        place = axes.get_position().bounds
        assert method(ax=axes) is figure
        assert axes.has_data()
        assert axes.get_position().bounds == place

    assert (len(figure.axes), figure.legends, *figure.get_size_inches()) == (8, [], 15, 9)
    assert isinstance(figure.get_layout_engine(), TightLayoutEngine)
