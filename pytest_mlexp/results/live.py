"""The source behind results that were just asked for, which can still fit and score."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.claims.context import running_test
from pytest_mlexp.data.characteristics import characteristics
from pytest_mlexp.errors import FoldError, UsageError
from pytest_mlexp.fingerprint import input_ingredients
from pytest_mlexp.fit import predictions, trials
from pytest_mlexp.hashing import unique_key
from pytest_mlexp.records import Basis, Claim, Fold, MetricRecord, Part, Use
from pytest_mlexp.reuse.request import FoldRequest
from pytest_mlexp.reuse.rescoring import decoded
from pytest_mlexp.reuse.resolve import Resolver
from pytest_mlexp.schedule import messages
from pytest_mlexp.scores.rows import PredictionScorer, fold_predictions, join
from pytest_mlexp.scores.series import (
    FIRST_REPEATS,
    FoldPredictions,
    Series,
)
from pytest_mlexp.spec import metrics
from pytest_mlexp.spec.experiments import Experiment, SplitDataset
from pytest_mlexp.spec.halves import DRAWS, on_halves
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.spec.suitability import check_metric


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    """What a call of evaluate, sweep or trials asked for, beside its experiments."""

    call: Literal["evaluate", "sweep", "trials"]
    scorers: tuple[Scorer, ...] = ()  # none for the task's default
    parts: tuple[Part, ...] = ("test",)
    timeout: float | None = None
    has_siblings: bool = False  # whether it comes from one case of a parametrized test
    lower_is_better: frozenset[str] = frozenset()  # among what trials return


class LiveRefitter:
    def __init__(self, resolver: Resolver, request: CallOptions) -> None:
        self.stop_early = resolver.settings.stop_early and request.call == "evaluate"
        self._resolver = resolver
        self._request = request
        self._evaluation = unique_key()
        self._scorers = {scorer.record.name: scorer for scorer in request.scorers}
        self._experiments: dict[Series, Experiment] = {}
        self._scores: dict[tuple[Series, str, Part], NDArray[np.float64]] = {}
        self._bases: dict[tuple[Series, str, Part], Basis] = {}
        self._timed: set[tuple[Series, str]] = set()
        self._inputs: defaultdict[Series, set[str]] = defaultdict(set)
        self._characteristics: dict[str, Mapping[str, float | None]] = {}

    @property
    def metrics(self) -> Sequence[str]:
        return list(self._scorers)

    def run(self, experiments: Sequence[Experiment]) -> list[Series]:
        """Get the scores that were asked for, and return a series for each experiment."""
        request = self._request
        if not self._scorers and request.call != "trials":
            self._choose_default(experiments)
        need = self._need(self._asked(), FIRST_REPEATS if self.stop_early else None)
        resolved = self._resolver.resolve(experiments, need, tolerant=request.call == "sweep")
        series, uses = {}, []
        for experiment, folds in resolved:
            failed = isinstance(folds, str)
            series[experiment] = self._series(experiment, str(folds) if failed else None)
            if request.call == "trials":
                assert not isinstance(folds, str)
                self._name_returned(experiment, folds)
            uses += self._note(
                series[experiment], self._asked(), [] if isinstance(folds, str) else folds
            )
        self._resolver.link.send(messages.Save(uses))
        return [series[experiment] for experiment in experiments]

    def record(self, claim: Claim) -> None:
        self._resolver.link.send(messages.Save([claim]))

    def metric(self, name: str) -> MetricRecord:
        return self._scorer(name).record

    def scores(
        self,
        series: Sequence[Series],
        metric: str,
        *,
        part: Part = "test",
        repeats: int | None = None,
        for_claim: bool = False,
    ) -> list[NDArray[np.float64]]:
        scorer = self._scorer(metric).on(part)
        if part == "train" and (scorer.is_time or self._request.call == "trials"):
            raise UsageError(
                f"{metric!r} has no training score. Read it from the results themselves."
            )
        timed = for_claim and scorer.is_time
        sizes = [len(each.design.first(repeats)) for each in series]
        lacking = {
            self._experiments[each]: each
            for each, size in zip(series, sizes, strict=True)
            if len(self._scores.get((each, metric, part), ())) < size
            or (timed and (each, metric) not in self._timed)
        }
        if lacking:
            self._supply(lacking, scorer, repeats, timed)
        return [
            self._scores[each, metric, part][:size]
            for each, size in zip(series, sizes, strict=True)
        ]

    def _supply(
        self, lacking: Mapping[Experiment, Series], scorer: Scorer, repeats: int | None, timed: bool
    ) -> None:
        # Deferred folds get all that was asked for at once, so that none is fitted twice.
        scorers = [scorer, *(self._asked() if self.stop_early else ())]
        scorers = list({(each.record.name, each.record.part): each for each in scorers}.values())
        for data in {experiment.data for experiment in lacking if experiment.data}:
            check_metric(scorer, data.problem())
        need = replace(self._need(scorers, repeats), timed=timed)
        uses = []
        for experiment, folds in self._resolver.resolve(
            list(lacking), need, earlier=self._read_by(lacking.values())
        ):
            assert not isinstance(folds, str)
            uses += self._note(lacking[experiment], scorers, folds)
        self._resolver.link.send(messages.Save(uses))

    def predictions(
        self,
        series: Series,
        kinds: Sequence[str] | None = None,
        *,
        part: Part = "test",
        repeats: int | None = None,
    ) -> Iterator[FoldPredictions]:
        experiment = self._experiments[series]
        data = _data(experiment)
        data.reload()
        wanted = {kind: _methods(kind, experiment) for kind in kinds or ("predict",)}
        need = replace(
            self._need(self._asked(), repeats),
            predictions=tuple((part, methods) for methods in wanted.values()),
        )
        [(_, folds)] = self._resolver.resolve([experiment], need, earlier=self._read_by([series]))
        assert not isinstance(folds, str)
        if kinds is None:
            wanted = {kind: (kind,) for kind in predictions.RESPONSE_METHODS}
        for position, (fold, arrays) in enumerate(decoded(self._resolver.link, folds)):
            kept = {
                name: predictions.best_response(fold.kept, part, each)
                for name, each in wanted.items()
            }
            values = {name: (kind, arrays[kind]) for name, kind in kept.items() if kind}
            yield fold_predictions(experiment, position, part, values)

    def basis(self, series: Series, metric: str, part: Part = "test") -> Basis:
        return self._bases[series, metric, part]

    def pooled_scores(
        self, series: Series, metric: str, *, part: Part = "test", repeats: int | None = None
    ) -> NDArray[np.float64]:
        if self.basis(series, metric, part).pooled:
            return self.scores([series], metric, part=part, repeats=repeats)[0]
        return self._pool(series, self._scorer(metric).on(part), repeats)

    def _pool(self, series: Series, scorer: Scorer, repeats: int | None) -> NDArray[np.float64]:
        score = PredictionScorer(scorer)
        joined = self.by_repeat(series, score.kind, part=scorer.record.part, repeats=repeats)
        by_repeat = {each.repeat: score.whole(each) for each in joined}
        return np.array([by_repeat[split.repeat] for split in series.design.first(repeats)])

    def by_repeat(
        self, series: Series, kind: str, *, part: Part = "test", repeats: int | None = None
    ) -> list[FoldPredictions]:
        experiment, joined = self._experiments[series], []
        splits = enumerate(series.design.first(repeats))
        for _, members in itertools.groupby(splits, lambda item: item[1].repeat):
            positions = [position for position, _ in members]
            joined.append(join(self._kept(experiment, positions, self._inputs[series], kind, part)))
        return joined

    def _kept(
        self, experiment: Experiment, positions: list[int], inputs: set[str], kind: str, part: Part
    ) -> Iterator[FoldPredictions]:
        """Yield the stored predictions of folds that have been resolved."""
        _data(experiment)
        keys = [experiment.design.splits[position].key for position in positions]
        with self._resolver.lock:
            stored = self._resolver.link.ask(messages.Call("predictions", (experiment.key, keys)))
        blobs = {key: blob for (key, read), blob in stored.items() if read in inputs}
        kinds = [predictions.response_name(part, method) for method in _methods(kind, experiment)]
        for position, key in zip(positions, keys, strict=True):
            arrays = predictions.decode(blobs[key]) if blobs.get(key) else {}
            best = next(filter(arrays.__contains__, kinds), None)
            if best is None:
                raise FoldError("Stored folds were removed while this run used them. Run it again.")
            yield fold_predictions(experiment, position, part, {kind: (best, arrays[best])})

    def halves(self, series: Sequence[Series], metric: str, *, pooled: bool) -> NDArray[np.float64]:
        scorer = self._scorer(metric)
        halved = {each: on_halves(self._experiments[each]) for each in series}
        need = FoldRequest(scorers=(scorer,), timeout=self._request.timeout)
        # They are in no run's scores: they measure the spread, and estimate nothing.
        resolved = dict(
            self._resolver.resolve([*halved.values()], need, earlier=self._read_by(series))
        )
        return np.array(
            [self._half_means(each, resolved[each], scorer, pooled) for each in halved.values()]
        )

    def _half_means(
        self, experiment: Experiment, folds: list[Fold] | str, scorer: Scorer, pooled: bool
    ) -> NDArray[np.float64]:
        assert not isinstance(folds, str)
        halves = np.arange(len(folds)).reshape(2 * DRAWS, -1)
        means = np.array([fold.scores[scorer.record.key] for fold in folds])[halves].mean(axis=1)
        if pooled or (scorer.can_pool and np.isnan(means).any()):
            score, inputs = PredictionScorer(scorer), {fold.inputs for fold in folds}
            joined = (
                join(self._kept(experiment, list(half), inputs, score.kind, "test"))
                for half in halves
            )
            means = np.array(list(map(score.whole, joined)))
        return means.reshape(DRAWS, 2)

    def scorer(self, metric: str) -> PredictionScorer:
        scorer = self._scorer(metric)
        if not scorer.methods:
            raise UsageError(
                f"{metric!r} is not computed from predictions. One split gives one value of it, "
                "which says nothing of how much it varies. Use cross-validation, such as cv=10."
            )
        return PredictionScorer(scorer)

    def characteristics(self, series: Series) -> Mapping[str, float | None]:
        data = self._experiments[series].data
        if data and data.key not in self._characteristics:
            self._characteristics[data.key] = characteristics(data.problem().table, data.task)
        return self._characteristics[data.key] if data else {}

    def inputs(self, series: Series) -> Mapping[str, str]:
        texts = sorted(filter(None, self._inputs[series]))
        return {name: value for text in texts for name, value in input_ingredients(text).items()}

    def reseeded(self, series: Sequence[Series], seed: int) -> list[Series]:
        experiments = self._resolver.planner.reseeded(
            [self._experiments[each] for each in series], seed
        )
        return LiveRefitter(self._resolver, self._request).run(experiments)

    def _choose_default(self, experiments: Sequence[Experiment]) -> None:
        tasks = {each.data.task for each in experiments if each.data}
        if len(tasks) > 1:
            raise UsageError(
                "These datasets mix classification and regression. Evaluate them apart."
            )
        default = "r2" if tasks == {"regression"} else "accuracy"
        self._scorers[default] = metrics.builtin_scorer(default)

    def _read_by(self, series: Iterable[Series]) -> dict[str, set[str]]:
        return {each.experiment.key: self._inputs[each] for each in series}

    def _asked(self) -> list[Scorer]:
        return [
            scorer.on(part)
            for part in self._request.parts
            for scorer in self._scorers.values()
            if part == "test" or not scorer.is_time
        ]

    def _need(self, scorers: Sequence[Scorer], repeats: int | None) -> FoldRequest:
        request = self._request
        return FoldRequest(
            scorers=tuple(scorers),
            keep_all=() if request.scorers else request.parts,
            repeats=repeats,
            timeout=request.timeout,
            has_siblings=request.has_siblings,
        )

    def _scorer(self, name: str) -> Scorer:
        if name in self._scorers:
            return self._scorers[name]
        if self._request.call == "trials" and name not in ("fit_time", "fit_cpu_time"):
            raise UsageError(
                f"The trials returned no {name!r}. They have {self.metrics}, and the built-in "
                "fit_time and fit_cpu_time."
            )
        try:
            return metrics.builtin_scorer(name)
        except UsageError as error:
            raise UsageError(f"{error} These results were scored by {self.metrics}.") from None

    def _series(self, experiment: Experiment, error: str | None) -> Series:
        series = Series(
            experiment=experiment.record,
            design=experiment.design,
            origin=experiment.data.origin if experiment.data else "",
            parameters=experiment.algorithm.parameters,
            source=self,
            error=error,
        )
        self._experiments[series] = experiment
        return series

    def _name_returned(self, experiment: Experiment, folds: list[Fold]) -> None:
        lower = self._request.lower_is_better
        if not self._scorers:
            for name in trials.metric_names(folds[0]):
                better = name not in lower and name != "error_rate"
                record = MetricRecord(
                    key=trials.metric_key(name), name=name, greater_is_better=better
                )
                self._scorers[name] = Scorer(record=record)
        if unknown := lower - self._scorers.keys():
            raise UsageError(
                f"lower_is_better names {sorted(unknown)}, but the trials returned {self.metrics}."
            )
        for fold in {fold.kinds: fold for fold in folds}.values():
            if set(trials.metric_names(fold)) != self._scorers.keys():
                raise UsageError(
                    f"{experiment.record.label} returned {trials.metric_names(fold)} in one "
                    f"trial, and {self.metrics} in another. Return the same names every time."
                )

    def _basis(self, series: Series, scorer: Scorer, values: NDArray[np.float64]) -> Basis:
        data = self._experiments[series].data
        if data is None or not len(values):
            return Basis()
        pooled = scorer.always_pooled or (scorer.can_pool and bool(np.isnan(values).any()))
        return Basis(pooled, metrics.support_of(scorer, data.problem()))

    def _note(self, series: Series, scorers: Sequence[Scorer], folds: list[Fold]) -> list[Use]:
        """Keep the folds' scores, and return the records of their use."""
        self._inputs[series].update(fold.inputs for fold in folds)
        test, names = running_test(), self.metrics
        uses = []
        for scorer in scorers:
            record = scorer.record
            place = series, record.name, record.part
            if scorer.is_time:
                values = np.array([getattr(fold, record.identity) for fold in folds], dtype=float)
                own = all(fold.run == self._resolver.settings.run for fold in folds)
                (self._timed.add if own else self._timed.discard)((series, record.name))
            else:
                values = np.array([fold.scores[record.key] for fold in folds], dtype=float)
            basis = self._basis(series, scorer, values)
            if basis.pooled:
                values = self._pool(series, scorer, folds[-1].split.repeat + 1)
            if scorer.is_time or len(values) >= len(self._scores.get(place, ())):
                values.flags.writeable = False
                self._scores[place], self._bases[place] = values, basis
            uses.append(
                Use(
                    test=test.node_id if test else None,
                    evaluation=self._evaluation,
                    call=self._request.call,
                    experiment=series.experiment,
                    origin=series.origin,
                    design=series.design,
                    metric=record,
                    position=names.index(record.name) if record.name in names else len(names),
                    values=tuple(values.tolist()),
                    error=series.error,
                    basis=basis,
                )
            )
        return uses


def _data(experiment: Experiment) -> SplitDataset:
    if experiment.data is None:
        raise UsageError("Trials make no predictions. Read what they returned with frame().")
    return experiment.data


def _methods(kind: str, experiment: Experiment) -> tuple[str, ...]:
    if kind != "votes":
        return tuple(kind.split(" or "))
    model = experiment.algorithm.estimator
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    if type(last).__name__ == "AdaBoostClassifier":
        return ("decision_function",)
    return (predictions.HARD_VOTES, "predict_proba")
