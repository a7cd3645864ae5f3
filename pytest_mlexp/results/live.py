"""The source behind results that were just asked for, which can still fit and score."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.data.characteristics import characteristics
from pytest_mlexp.data.table import Rows
from pytest_mlexp.engine import messages, metrics, predictions, trials
from pytest_mlexp.engine.gathering import Engine
from pytest_mlexp.engine.metrics import Scorer
from pytest_mlexp.engine.needs import Need
from pytest_mlexp.engine.plan import Data, Experiment
from pytest_mlexp.engine.problem import Problem
from pytest_mlexp.engine.rescoring import decoded
from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import unique_key
from pytest_mlexp.randomness import globals_restored
from pytest_mlexp.records import TIME_METRICS, Fold, MetricRecord, Part, Use
from pytest_mlexp.results.series import (
    FIRST_REPEATS,
    FoldPredictions,
    Observer,
    Series,
    running_test,
)


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a call of evaluate, sweep or trials asked for, beside its experiments."""

    call: Literal["evaluate", "sweep", "trials"]
    scorers: tuple[Scorer, ...] = ()  # none for the task's default
    parts: tuple[Part, ...] = ("test",)
    timeout: float | None = None
    has_siblings: bool = False  # whether it comes from one case of a parametrized test
    lower_is_better: frozenset[str] = frozenset()  # among what trials return


class LiveSource:
    def __init__(self, engine: Engine, request: Request, observer: Observer | None) -> None:
        self.observer = observer
        self.stop_early = engine.settings.stop_early and request.call == "evaluate"
        self._engine = engine
        self._request = request
        self._evaluation = unique_key()
        self._scorers = {scorer.record.name: scorer for scorer in request.scorers}
        self._experiments: dict[Series, Experiment] = {}
        self._scores: dict[tuple[Series, str, Part], NDArray[np.float64]] = {}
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
        gathered = self._engine.gather(experiments, need, tolerant=request.call == "sweep")
        series, uses = {}, []
        for experiment, folds in gathered:
            failed = isinstance(folds, str)
            series[experiment] = self._series(experiment, str(folds) if failed else None)
            if request.call == "trials":
                assert not isinstance(folds, str)
                self._name_returned(experiment, folds)
            uses += self._note(
                series[experiment], self._asked(), [] if isinstance(folds, str) else folds
            )
        self._engine.link.send(messages.Store(uses))
        return [series[experiment] for experiment in experiments]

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
            metrics.check_metric(scorer, data.problem())
        need = replace(self._need(scorers, repeats), timed=timed)
        uses = []
        for experiment, folds in self._engine.gather(
            list(lacking), need, earlier=self._read_by(lacking.values())
        ):
            assert not isinstance(folds, str)
            uses += self._note(lacking[experiment], scorers, folds)
        self._engine.link.send(messages.Store(uses))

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
        problem = data.reload()
        wanted = {kind: _methods(kind, experiment) for kind in kinds or ("predict",)}
        need = replace(
            self._need(self._asked(), repeats),
            predictions=tuple((part, methods) for methods in wanted.values()),
        )
        [(_, folds)] = self._engine.gather([experiment], need, earlier=self._read_by([series]))
        assert not isinstance(folds, str)
        if kinds is None:
            wanted = {kind: (kind,) for kind in predictions.KINDS}
        for position, (fold, arrays) in enumerate(decoded(self._engine.link, folds)):
            with globals_restored():
                parts = experiment.condition.parts(
                    problem, data.splits, position, data.seed, features=False
                )
            rows, values = parts[part == "test"], {}
            for name, methods in wanted.items():
                if kind := predictions.best_kind(fold.kept, part, methods):
                    values[name] = _readable(name, kind, arrays[kind], problem)
            yield FoldPredictions(
                repeat=fold.split.repeat,
                fold=fold.split.fold,
                rows=rows.positions,
                y=rows.y,
                weights=rows.sample_weight,
                groups=rows.groups,
                classes=problem.classes,
                values=values,
                positive=problem.table.positive,
            )

    def scorer(self, metric: str) -> _RowScorer:
        scorer = self._scorer(metric)
        if not scorer.methods:
            raise UsageError(
                f"{metric!r} is not computed from predictions, so one split cannot tell its "
                "uncertainty. Use several splits, such as cv=10."
            )
        return _RowScorer(scorer)

    def characteristics(self, series: Series) -> Mapping[str, float | None]:
        data = self._experiments[series].data
        if data and data.key not in self._characteristics:
            self._characteristics[data.key] = characteristics(data.problem().table, data.task)
        return self._characteristics[data.key] if data else {}

    def inputs(self, series: Series) -> Mapping[str, str]:
        texts = sorted(filter(None, self._inputs[series]))
        return {name: value for text in texts for name, value in json.loads(text).items()}

    def reseeded(self, series: Sequence[Series], seed: int) -> list[Series]:
        experiments = self._engine.planner.reseeded(
            [self._experiments[each] for each in series], seed
        )
        return LiveSource(self._engine, self._request, self.observer).run(experiments)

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

    def _need(self, scorers: Sequence[Scorer], repeats: int | None) -> Need:
        request = self._request
        return Need(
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

    def _note(self, series: Series, scorers: Sequence[Scorer], folds: list[Fold]) -> list[Use]:
        """Keep the folds' scores, and return the records of their use."""
        self._inputs[series].update(fold.inputs for fold in folds)
        test, names = running_test.get(), self.metrics
        uses = []
        for scorer in scorers:
            record = scorer.record
            if scorer.builtin in TIME_METRICS:
                values = tuple(getattr(fold, scorer.builtin) for fold in folds)
                own = all(fold.run == self._engine.settings.run for fold in folds)
                (self._timed.add if own else self._timed.discard)((series, record.name))
            else:
                values = tuple(fold.scores[record.key] for fold in folds)
            if scorer.is_time or len(values) >= len(
                self._scores.get((series, record.name, record.part), ())
            ):
                scores = self._scores[series, record.name, record.part] = np.array(
                    values, dtype=float
                )
                scores.flags.writeable = False
            uses.append(
                Use(
                    test=test.test if test else None,
                    evaluation=self._evaluation,
                    call=self._request.call,
                    experiment=series.experiment,
                    origin=series.origin,
                    design=series.design,
                    metric=record,
                    position=names.index(record.name) if record.name in names else len(names),
                    values=values,
                    error=series.error,
                )
            )
        return uses


@dataclass(frozen=True)
class _RowScorer:
    scorer: Scorer

    @property
    def kinds(self) -> Sequence[str]:
        return [" or ".join(self.scorer.methods)]

    def __call__(self, fold: FoldPredictions, positions: NDArray[np.intp]) -> float:
        problem = Problem.of_labels(
            fold.y if fold.classes is None else fold.classes,
            fold.positive,
            fold.classes is not None,
        )
        predicted = fold.values[self.kinds[0]][positions]
        if self.scorer.methods == ("predict",) and fold.classes is not None:
            predicted = problem.encode(predicted)
        weights = None if fold.weights is None else fold.weights[positions]
        rows = Rows(X=None, y=fold.y[positions], positions=positions, sample_weight=weights)
        return metrics.Predicted(problem, [rows], [predicted]).score(self.scorer)[0]


def _data(experiment: Experiment) -> Data:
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


def _readable(name: str, kind: str, values: NDArray[Any], problem: Problem) -> NDArray[Any]:
    if problem.classes is None:
        return values
    if name == "predict":
        return problem.classes[values]
    if name == "votes" and kind.endswith("decision_function"):
        # AdaBoost adds a member's weight to the class it chose, and takes it evenly from the rest.
        if values.ndim == 1:
            values = np.column_stack([-values, values]) / 2
        present = values > np.finfo(values.dtype).min
        classes = present.sum(axis=1, keepdims=True)
        return np.where(present, (values * present * (classes - 1) + 1) / classes, 0)
    return values
