"""The refitter behind results that were just asked for, which can still fit and score."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
from cachetools import LRUCache

from pytest_mlexp.claims.context import running_test
from pytest_mlexp.data.characteristics import characteristics
from pytest_mlexp.errors import FoldError, UsageError
from pytest_mlexp.fingerprint import input_ingredients
from pytest_mlexp.fit import predictions, trials
from pytest_mlexp.hashing import unique_key
from pytest_mlexp.records import Basis, Claim, Fold, MetricSpec, Part, Use
from pytest_mlexp.results.deferral import Deferral
from pytest_mlexp.results.tags import with_tags
from pytest_mlexp.reuse.cases import Case
from pytest_mlexp.reuse.request import FoldRequest
from pytest_mlexp.reuse.rescoring import decoded
from pytest_mlexp.reuse.resolve import Resolver
from pytest_mlexp.schedule import messages
from pytest_mlexp.scores.rows import FoldPredictions, PredictionScorer, fold_predictions, join
from pytest_mlexp.scores.series import (
    Characteristics,
    ScoreColumn,
    ScoreTable,
    Series,
)
from pytest_mlexp.scores.targets import pack_targets, targets_key
from pytest_mlexp.spec import metrics
from pytest_mlexp.spec.experiments import Experiment, SplitDataset
from pytest_mlexp.spec.halves import DRAWS, on_halves
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.spec.plan import Planner
from pytest_mlexp.spec.settings import Stopping
from pytest_mlexp.spec.suitability import check_metric
from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.stats.stopping import FIRST_LOOK, FIRST_REPEATS

_CACHED_ROWS = 2_000_000

T = TypeVar("T")
Resolved = Iterator[tuple[Experiment, list[Fold] | str]]  # the text says why a point failed


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    """What a call of evaluate, sweep or trials asked for, beside its experiments."""

    call: Literal["evaluate", "sweep", "trials", "score"]
    scorers: tuple[Scorer, ...] = ()  # none for the task's default
    parts: tuple[Part, ...] = ("test",)
    timeout: float | None = None
    case: Case | None = None  # of the parametrized test that it comes from
    of_function: bool = False  # whether a plain function returns the metrics
    lower_is_better: frozenset[str] = frozenset()  # among what trials return
    stopping: Stopping = "never"
    # Plans a sweep again. Its points depend on the seed, and not only its splits and models.
    replan: Callable[[Planner], Iterable[list[Experiment]]] | None = None
    keepers: tuple[Scorer, ...] = ()  # the functions of `keep`


class LiveRefitter:
    """Fills the score table of one call of evaluate, sweep or trials; see `Refitter`.

    It keeps the experiment behind each series, so that it can ask for more folds or metrics
    later. Whatever it puts in the table is also recorded as used by this run.
    """

    def __init__(self, resolver: Resolver, options: CallOptions) -> None:
        self.table = ScoreTable(refitter=self, stop_early=options.stopping != "never")
        self._resolver = resolver
        self._options = options
        self._evaluation = unique_key()
        self._scorers: dict[str, Scorer] = {}
        self._experiments: dict[Series, Experiment] = {}
        self._timed: set[tuple[Series, str]] = set()  # the columns of times that this run measured
        self._inputs: defaultdict[Series, set[str]] = defaultdict(set)  # see Fold.inputs
        self._deferral: Deferral | None = None
        self._claimed: set[Series] = set()
        self._test = running_test()
        self._is_copy = False
        # A claim reads the earlier repeats again at each look.
        self._joined: LRUCache[object, FoldPredictions] = LRUCache(_CACHED_ROWS, _size)
        for scorer in options.scorers:
            self._ask_for(scorer)

    def _ask_for(self, scorer: Scorer) -> None:
        self._scorers[scorer.record.name] = scorer
        self.table.metrics[scorer.record.name] = scorer.record

    def run(self, experiments: Sequence[Experiment]) -> list[Series]:
        """Get the first scores, or all, and return a series for each experiment."""
        if self._test and self._test.parameters:
            experiments = with_tags(experiments, self._test.parameters)
        if not self._scorers and not self._options.of_function:
            self._choose_default(experiments)
        if self._options.stopping == "never":
            return self._start(experiments, None)
        if self._is_copy:
            return self._start(experiments, FIRST_LOOK)
        deferral = self._deferral = Deferral(experiments, [*self._asked(), *self._options.keepers])
        is_pooled = any(scorer.always_pooled for scorer in self._asked())
        series = self._start(experiments, 1 if is_pooled else FIRST_LOOK)
        inputs = set().union(*self._inputs.values())
        if not deferral.is_possible(inputs, self._options.stopping):
            self._deferral = None
            self._extend(series, self._asked(), None, at_once=True)
        elif self._test and self._resolver.settings.under_pytest:
            self._test.deferred.append(self)
        return series

    @property
    def resolver(self) -> Resolver:
        return self._resolver

    def experiment(self, series: Series) -> Experiment:
        return self._experiments[series]

    def like(self, resolver: Resolver) -> LiveRefitter:
        """Return an empty refitter that fits through another resolver, and only on demand."""
        other = LiveRefitter(resolver, replace(self._options, keepers=()))
        other._is_copy = True
        return other

    @property
    def is_claimed(self) -> bool:
        return bool(self._claimed)

    def complete(self) -> None:
        unclaimed = [each for each in self._experiments if each not in self._claimed]
        self.fill(unclaimed, next(iter(self._scorers)), "test", None, for_claim=False)

    def _as_evaluated(self, function: Callable[[], T]) -> T:
        """Call what may fit, with the code and the settings as they were at the first folds."""
        if self._deferral is None:
            return function()
        with self._resolver.linked():  # two threads must not restore at once
            return self._deferral.snapshot.run(function)

    def _start(self, experiments: Sequence[Experiment], repeats: float | None) -> list[Series]:
        options = self._options
        request = self._request(self._asked(), repeats)
        resolved = self._resolver.resolve(experiments, request, tolerant=options.call == "sweep")
        if options.of_function:
            resolved = self._named_by_returns(resolved)
        series, uses = {}, []
        for experiment, folds in resolved:
            failed = isinstance(folds, str)
            series[experiment] = self._series(experiment, str(folds) if failed else None)
            uses += self._note(
                series[experiment],
                self._asked(),
                [] if isinstance(folds, str) else folds,
                at_once=True,
            )
        self._resolver.link.send(messages.Save(uses))
        return [series[experiment] for experiment in experiments]

    def record(self, claim: Claim) -> None:
        self._resolver.link.send(messages.Save([claim]))

    def fill(
        self,
        series: Sequence[Series],
        metric: str,
        part: Part,
        repeats: float | None,
        *,
        for_claim: bool,
    ) -> None:
        scorer = self.scorer(metric).on(part)
        if part == "train" and (scorer.is_time or self._options.of_function):
            raise UsageError(
                f"{metric!r} has no training score. Read it from the results themselves."
            )
        if for_claim:
            self._claimed.update(series)
        timed = for_claim and scorer.is_time
        lacking = [
            each
            for each in series
            if self._at_hand(each, scorer) < len(each.design.first(repeats))
            or (timed and (each, metric) not in self._timed)
        ]
        if self._deferral and (repeats is None or repeats <= FIRST_REPEATS):
            self._deferral.doubt()  # further looks follow with none of the user's code between
        if not lacking:
            return
        # Deferred folds get all that was asked for at once, so that none is fitted twice.
        scorers = [scorer, *(self._asked() if self.table.stop_early else ())]
        scorers = list({(each.record.name, each.record.part): each for each in scorers}.values())
        for data in {self._experiments[each].data for each in lacking}:
            if data:
                check_metric(scorer, data.problem())
        self._as_evaluated(lambda: self._extend(lacking, scorers, repeats, timed=timed))

    def _extend(
        self,
        series: Sequence[Series],
        scorers: Sequence[Scorer],
        repeats: float | None,
        *,
        timed: bool = False,
        at_once: bool = False,
    ) -> None:
        """Get more scores. With `at_once`, no code of the user's has run since the first."""
        owners = {self._experiments[each]: each for each in series}
        claimed = not self._claimed.isdisjoint(series)
        request = replace(self._request(scorers, repeats), timed=timed, claimed=claimed)
        earlier = None if at_once else self._read_by(series)
        if self._deferral and not at_once:
            self._deferral.check(self._resolver, owners, self._request(self._asked(), None))
        uses = []
        for experiment, folds in self._resolver.resolve(list(owners), request, earlier=earlier):
            assert not isinstance(folds, str)
            uses += self._note(owners[experiment], scorers, folds, at_once=at_once)
        self._resolver.link.send(messages.Save(uses))

    def _at_hand(self, series: Series, scorer: Scorer) -> int:
        column = self.table.columns.get((series, scorer.record.name, scorer.record.part))
        return len(column.values) if column else 0

    def predictions(
        self, series: Series, kinds: Sequence[str] | None, part: Part
    ) -> Iterator[FoldPredictions]:
        experiment = self._experiments[series]
        data = _data(experiment)
        data.reload()
        wanted = {kind: _methods(kind, experiment) for kind in kinds or ("predict",)}
        request = replace(
            self._request(self._asked(), None),
            predictions=tuple((part, methods) for methods in wanted.values()),
        )
        resolving = self._resolver.resolve([experiment], request, earlier=self._read_by([series]))
        [(_, folds)] = self._as_evaluated(lambda: list(resolving))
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

    def kept(self, series: Series) -> list[Mapping[str, str]]:
        experiment, keepers = self._experiments[series], self._options.keepers
        request = self._request(self._asked(), None)
        resolving = self._resolver.resolve([experiment], request, earlier=self._read_by([series]))
        [(_, folds)] = self._as_evaluated(lambda: list(resolving))
        assert not isinstance(folds, str)
        return [{k.record.name: fold.scores[k.record.key] for k in keepers} for fold in folds]

    def pool(self, series: Series, metric: str, part: Part, repeats: float | None) -> Floats:
        whole = repeats and math.ceil(repeats)
        self.fill([series], metric, part, whole, for_claim=False)
        values = self._pooled(series, self.scorer(metric).on(part), whole)
        return values[: len(series.design.first(repeats))]

    def _pooled(self, series: Series, scorer: Scorer, repeats: float | None) -> Floats:
        score = PredictionScorer(scorer)
        joined = self.by_repeat(series, score.kind, scorer.record.part, repeats)
        by_repeat = {each.repeat: score.whole(each) for each in joined}
        return np.array([by_repeat[split.repeat] for split in series.design.first(repeats)])

    def by_repeat(
        self, series: Series, kind: str, part: Part, repeats: float | None
    ) -> list[FoldPredictions]:
        experiment, joined = self._experiments[series], []
        splits = enumerate(series.design.first(repeats))
        for _, members in itertools.groupby(splits, lambda item: item[1].repeat):
            positions = [position for position, _ in members]
            key = series, kind, part, positions[0], len(positions)
            if (repeat := self._joined.get(key)) is None:
                kept = self._kept(experiment, positions, self._inputs[series], kind, part)
                repeat = self._joined[key] = join(kept)
            joined.append(repeat)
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

    def halves(self, series: Sequence[Series], metric: str, *, pooled: bool) -> Floats:
        scorer = self.scorer(metric)
        halved = {each: on_halves(self._experiments[each]) for each in series}
        request = FoldRequest(scorers=(scorer,), timeout=self._options.timeout)
        # They are in no run's scores: they measure the spread, and estimate nothing.
        resolving = self._resolver.resolve(
            [*halved.values()], request, earlier=self._read_by(series)
        )
        resolved = self._as_evaluated(lambda: dict(resolving))
        return np.array(
            [self._half_means(each, resolved[each], scorer, pooled) for each in halved.values()]
        )

    def _half_means(
        self, experiment: Experiment, folds: list[Fold] | str, scorer: Scorer, pooled: bool
    ) -> Floats:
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

    def characteristics(self, series: Series) -> Characteristics:
        data = self._experiments[series].data
        return characteristics(data.problem().table, data.task) if data else {}

    def inputs(self, series: Series) -> Mapping[str, str]:
        texts = sorted(filter(None, self._inputs[series]))
        return {name: value for text in texts for name, value in input_ingredients(text).items()}

    def reseeded(self, series: Sequence[Series], seed: int) -> list[Series]:
        self._claimed.update(series)  # a claim uses the new ones in their place
        planner, experiments = self._resolver.planner, [self._experiments[each] for each in series]
        other = LiveRefitter(self._resolver, self._options)
        if replan := self._options.replan:
            batches = replan(Planner(replace(planner.settings, seed=seed)))
            points = {(s.label, s.unit.point): s for batch in batches for s in other.run(batch)}
            return [points[each.label, each.unit.point] for each in series]
        return self._as_evaluated(lambda: other.run(planner.reseeded(experiments, seed)))

    def _choose_default(self, experiments: Sequence[Experiment]) -> None:
        tasks = {each.data.task for each in experiments if each.data}
        if len(tasks) > 1:
            raise UsageError(
                "These datasets mix classification and regression. Evaluate them apart."
            )
        default = "r2" if tasks == {"regression"} else "accuracy"
        self._ask_for(metrics.builtin_scorer(default))

    def _read_by(self, series: Iterable[Series]) -> dict[str, set[str]]:
        return {each.experiment.key: self._inputs[each] for each in series}

    def _asked(self) -> list[Scorer]:
        return [
            scorer.on(part)
            for part in self._options.parts
            for scorer in self._scorers.values()
            if part == "test" or not scorer.is_time
        ]

    def _request(self, scorers: Sequence[Scorer], repeats: float | None) -> FoldRequest:
        options = self._options
        any_metric = self._resolver.settings.store_targets or not options.scorers
        return FoldRequest(
            scorers=(*scorers, *options.keepers),
            # A fitted model may change as it predicts, and can then not be asked again.
            keep_all=options.parts if options.call == "score" or any_metric else (),
            repeats=repeats,
            timeout=options.timeout,
            case=options.case,
        )

    def scorer(self, name: str) -> Scorer:
        if name in self._scorers:
            return self._scorers[name]
        if self._options.of_function and name not in ("fit_time", "fit_cpu_time"):
            raise UsageError(
                f"The trials returned no {name!r}. They have {list(self._scorers)}, and the "
                "built-in fit_time and fit_cpu_time."
            )
        try:
            return metrics.builtin_scorer(name)
        except UsageError as error:
            raise UsageError(
                f"{error} These results were scored by {list(self._scorers)}."
            ) from None

    def _series(self, experiment: Experiment, error: str | None) -> Series:
        series = Series(
            experiment=experiment.record,
            design=experiment.design,
            origin=experiment.data.origin if experiment.data else "",
            parameters=experiment.algorithm.parameters,
            table=self.table,
            error=error,
        )
        self._experiments[series] = experiment
        return series

    def _named_by_returns(self, resolved: Resolved) -> Resolved:
        """Pass on the points that worked first, since only they tell what the metrics are."""
        failed = []
        for experiment, folds in resolved:
            if isinstance(folds, str):
                failed.append((experiment, folds))
            else:
                self._name_returned(experiment, folds)
                yield experiment, folds
        if not self._scorers:
            raise FoldError(f"The function failed at every point. The first: {failed[0][1]}")
        yield from failed

    def _name_returned(self, experiment: Experiment, folds: list[Fold]) -> None:
        lower = self._options.lower_is_better
        if not self._scorers:
            for name in trials.metric_names(folds[0]):
                better = name not in lower and name != "error_rate"
                record = MetricSpec(
                    key=trials.metric_key(name), name=name, greater_is_better=better
                )
                self._ask_for(Scorer(record=record))
        if unknown := lower - self._scorers.keys():
            raise UsageError(
                f"lower_is_better names {sorted(unknown)}, but the trials returned "
                f"{list(self._scorers)}."
            )
        for fold in {fold.kinds: fold for fold in folds}.values():
            if set(trials.metric_names(fold)) != self._scorers.keys():
                raise UsageError(
                    f"{experiment.record.label} returned {trials.metric_names(fold)} in one "
                    f"trial, and {list(self._scorers)} in another. Return the same names every "
                    "time."
                )

    def _stored_targets(self, experiment: Experiment) -> str | None:
        """Have an experiment's targets stored if that was asked for, and return their key."""
        key = targets_key(experiment) if self._resolver.settings.store_targets else None
        if key and self._resolver.is_new(key) and (record := pack_targets(key, experiment)):
            self._resolver.link.send(messages.Save([record]))
        return key

    def _basis(self, series: Series, scorer: Scorer, values: Floats) -> Basis:
        data = self._experiments[series].data
        if data is None or not len(values):
            return Basis()
        pooled = scorer.always_pooled or (scorer.can_pool and bool(np.isnan(values).any()))
        return Basis(pooled, metrics.support_of(scorer, data.problem()))

    def _note(
        self, series: Series, scorers: Sequence[Scorer], folds: list[Fold], *, at_once: bool
    ) -> list[Use]:
        """Keep the folds' scores, and return the records of their use."""
        self._inputs[series].update(fold.inputs for fold in folds)
        if self._deferral and folds:
            self._deferral.first_folds.setdefault(self._experiments[series], folds[0])
        # A fixture's folds stay together, whichever test has the later ones fitted.
        test = self._test if self.table.stop_early else running_test()
        names = list(self._scorers)
        uses: list[Use] = []
        for scorer in scorers:
            record = scorer.record
            if scorer.is_time:
                values = np.array([getattr(fold, record.identity) for fold in folds], dtype=float)
                own = all(fold.run == self._resolver.settings.run for fold in folds)
                (self._timed.add if own else self._timed.discard)((series, record.name))
            else:
                values = np.array([fold.scores[record.key] for fold in folds], dtype=float)
            basis = self._basis(series, scorer, values)
            if basis.pooled:
                repeats = folds[-1].split.repeat + 1
                if len(folds) < len(series.design.first(repeats)):  # pooling needs whole repeats
                    self._extend([series], scorers, repeats, at_once=at_once)
                    return uses
                values = self._pooled(series, scorer, repeats)
            if scorer.is_time or len(values) >= self._at_hand(series, scorer):
                values.flags.writeable = False
                self.table.columns[series, record.name, record.part] = ScoreColumn(values, basis)
            uses.append(
                Use(
                    test=test.node_id if test else None,
                    evaluation=self._evaluation,
                    call=self._options.call,
                    experiment=series.experiment,
                    origin=series.origin,
                    design=series.design,
                    metric=record,
                    position=names.index(record.name) if record.name in names else len(names),
                    values=tuple(values.tolist()),
                    error=series.error,
                    basis=basis,
                    targets=self._stored_targets(self._experiments[series]),
                    kept={each.record.name: each.record.key for each in self._options.keepers},
                )
            )
        return uses


def _size(predicted: FoldPredictions) -> int:
    return min(sum(each.size for each in predicted.values.values()), _CACHED_ROWS)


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
