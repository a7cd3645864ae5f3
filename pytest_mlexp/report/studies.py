"""What the page shows of each experiment: rankings, curves, importance and mean scores."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from pytest_mlexp.analysis import plotting
from pytest_mlexp.analysis.anova import is_grid
from pytest_mlexp.analysis.comparison import sheet_of
from pytest_mlexp.analysis.ranking import rank
from pytest_mlexp.analysis.typesetting import Sheet
from pytest_mlexp.analysis.variables import factor_names, is_sweep, variable, varies
from pytest_mlexp.errors import UsageError
from pytest_mlexp.plots.curve import MAX_BANDS
from pytest_mlexp.records import Claim
from pytest_mlexp.report.gallery import Gallery, Picture
from pytest_mlexp.results.results import Results, selection_of
from pytest_mlexp.results.stored import StoredEvaluation, stored_results
from pytest_mlexp.scores.series import Series
from pytest_mlexp.store import Store
from pytest_mlexp.words import counted

FIGURE_BUDGET = 64
CELL_BUDGET = 8000  # of all tables of means together
MOST_STUDIES = 200
MOST_CURVES = 8
_POOLED = (
    "Some scores are pooled: single folds could not define them, so each repeat's predictions "
    "were scored as one."
)


@dataclass
class Study:
    title: str
    metric: str
    description: str
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    table: Sheet | None = None


def gather_studies(store: Store, run_id: int, claims: Sequence[Claim]) -> tuple[list[Study], int]:
    """Return the run's studies, and how many more it has than the page has room for."""
    found = list(_merged(stored_results(store, run_id)))
    claimed = defaultdict(list)
    for claim in claims:
        claimed[_function(claim.test)].append(claim)
    # The largest get figures first, if there are too many for all.
    largest = sorted(
        range(len(found)), key=lambda index: -len(selection_of(found[index][1]).series)
    )
    gallery, room, studies = Gallery(FIGURE_BUDGET), CELL_BUDGET, {}
    for index in largest[:MOST_STUDIES]:
        title, results = found[index]
        metric = _metric(results, claimed[_function(title)])
        study = studies[index] = Study(title, metric, _describe(results))
        try:
            if failed := len(results.failed):
                study.notes.append(f"Left out here: {counted(failed, 'failed point')}.")
                results = results.without_failed()
            if any(results.pooled(metric)):
                study.notes.append(_POOLED)
            if not is_sweep(results.series) and len(results.series) <= room:
                room -= len(results.series)
                reference = _reference(results, claimed[_function(title)])
                study.table = sheet_of(results.compare(reference, metric=metric))
            _illustrate(study, results, gallery)
        except UsageError as error:
            study.notes.append(str(error))
    return [studies[index] for index in sorted(studies)], len(found) - len(studies)


def _function(test: str | None) -> str:
    return (test or "").partition("[")[0]


def _metric(results: Results, claims: Sequence[Claim]) -> str:
    """Choose the metric that the test's claims use most, or else the results' first."""
    offered = selection_of(results).series[0].table.metrics
    claimed = Counter(claim.metric for claim in claims)
    return max(offered, key=lambda name: claimed[name])


def _reference(results: Results, claims: Sequence[Claim]) -> str | None:
    """Choose the algorithm that most of the test's claims are about, or else the first.

    There is none if a dataset was split in several ways, because its scores cannot be paired.
    """
    series = results.series
    if len({(one.unit, one.design.whole_key) for one in series}) > len(
        {one.unit for one in series}
    ):
        return None
    claimed = Counter(arm for claim in claims for arm in claim.arms[:1])
    return max(results.algorithms, key=lambda name: claimed[name])


def _merged(evaluations: list[StoredEvaluation]) -> Iterator[tuple[str, Results]]:
    """Join the evaluations of one test function, so that a parametrized test gets a ranking."""
    groups = defaultdict(list)
    for test, call, results in sorted(evaluations, key=lambda evaluation: evaluation.test or ""):
        factors = frozenset(factor_names(selection_of(results).series))
        function = _function(test)
        metrics = tuple(map(results.metric, selection_of(results).series[0].table.metrics))
        meanings = tuple((each.name, each.identity, each.greater_is_better) for each in metrics)
        groups[function, call, meanings, factors].append((test or call, results))
    seen = set()
    for (function, call, metric, _), members in groups.items():
        series = {
            (repr(one.experiment.columns), one.experiment.key, one.design.key): one
            for _, results in members
            for one in selection_of(results).series
        }
        if _can_join(list(series.values())):
            members = [(function or call, Results(list(series.values())))]
        for title, results in members:
            content = (
                metric,
                *sorted((s.experiment.key, s.design.key) for s in selection_of(results).series),
            )
            if len(selection_of(results).series) > 1 and content not in seen:
                seen.add(content)
                yield title, results


def _can_join(series: list[Series]) -> bool:
    """Whether averages over these series would mix neither namesakes nor uneven factor levels."""
    factors = factor_names(series)
    columns = {name: variable(series, name) for name in ("algorithm", "dataset", *factors)}
    if is_sweep(series):
        return False
    return (
        is_grid(columns)
        if factors
        else len(set(zip(*columns.values(), strict=True))) == len(series)
    )


def _describe(results: Results) -> str:
    series = selection_of(results).series
    datasets = set(variable(series, "dataset")) - {""}
    algorithms = counted(len({one.experiment.algorithm for one in series}), "algorithm")
    if is_sweep(series):
        return f"{algorithms} at {counted(len({one.unit for one in series}), 'random point')}"
    if datasets:
        return f"{algorithms} on {counted(len(datasets), 'dataset')}"
    return f"trials at {counted(len(series), 'point')}"


def _illustrate(study: Study, results: Results, gallery: Gallery) -> None:
    series = results.series
    factors = [name for name in factor_names(series) if varies(variable(series, name))]
    can_rank = len(results.algorithms) > 1 and len({one.origin for one in series}) > 2
    if gallery.is_full and (factors or can_rank):
        study.notes.append("The page has no room for its figures; Results.plot draws them.")
        return
    if can_rank and (is_sweep(series) or not factors):
        _rank(study, results, gallery)
    for name in factors[:MOST_CURVES]:
        caption = f"Mean {study.metric} along {name}"
        if is_sweep(series) or (len(series[0].design.splits) > 1 and _POOLED not in study.notes):
            caption += ", with its 90% interval" * (len(results.algorithms) <= MAX_BANDS)
        if len(factors) > 1 or len(results.datasets) > 1:
            caption += ", averaged over all else that varies"
        curve = partial(results.plot.curve, name, metric=study.metric)
        study.pictures.append(gallery.draw(curve, f"{caption}."))
    if factors[MOST_CURVES:]:
        study.notes.append(f"No curves are shown for {', '.join(factors[MOST_CURVES:])}.")
    others = sum(varies(variable(series, name)) for name in ("algorithm", "dataset"))
    if len(factors) + others > 1 and (factors or len(series) >= 20):
        caption = "Each factor's share of the variance between experiments, with its 90% interval."
        study.pictures.append(gallery.draw(partial(results.plot.importance, study.metric), caption))


def _rank(study: Study, results: Results, gallery: Gallery) -> None:
    try:
        ranking = rank(selection_of(results), study.metric)
    except UsageError as error:
        study.notes.append(f"No ranking. {error}")
        return
    p_value = f"= {ranking.p_value:.2g}" if ranking.p_value > 1e-10 else "< 1e-10"
    diagram = (
        f"Mean ranks over {ranking.datasets} datasets (Iman-Davenport p {p_value}). "
        "A bar joins algorithms that Wilcoxon's test, with Holm's adjustment, cannot tell apart "
        f"at {ranking.alpha:g}."
    )
    if ranking.datasets < len({one.unit for one in results.series}) and not is_sweep(
        results.series
    ):
        diagram += " Variants of one dataset count once."
    matrix = (
        "The number of datasets on which the row beats the column. Blue: the row is better by "
        "the same test. Orange: worse. Grey: they cannot be told apart."
    )
    study.pictures += [
        gallery.draw(partial(plotting.ranking_diagram, ranking), diagram),
        gallery.draw(partial(plotting.ranking_matrix, ranking), matrix),
    ]
