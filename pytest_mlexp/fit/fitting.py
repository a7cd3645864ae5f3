"""From a job and a split to folds. `FoldJob._fit` is the way; its steps follow it in order."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from pytest_mlexp import randomness
from pytest_mlexp.data.table import Rows, Table, targets_of
from pytest_mlexp.fit import clock, scoring
from pytest_mlexp.fit.boosting import validation
from pytest_mlexp.fit.boosting.translation import Translation, prepare
from pytest_mlexp.fit.groups import given_groups
from pytest_mlexp.fit.job import DELIVERY_SECONDS, Caught, Fit, Job, drain
from pytest_mlexp.fit.keeping import Keeper
from pytest_mlexp.fit.predictions import best_response
from pytest_mlexp.fit.responses import WantedResponses, respond
from pytest_mlexp.fit.shortcuts import ensembles
from pytest_mlexp.fit.shortcuts.chains import Chain
from pytest_mlexp.fit.shortcuts.stages import (
    SharedStages,
    Stage,
    copied,
    ignores_names,
    transform,
)
from pytest_mlexp.fit.templates import Template
from pytest_mlexp.fit.work import FoldGroup
from pytest_mlexp.records import Part, Split
from pytest_mlexp.spec.estimators.boosters import Validated, last_step, learner_of, with_last_step
from pytest_mlexp.spec.estimators.components import is_frozen, thawed
from pytest_mlexp.spec.estimators.metadata import ignores_target_form, weight_arguments
from pytest_mlexp.spec.estimators.seeds import fit_seed
from pytest_mlexp.spec.factors.treatment import Treatment
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.spec.splits import Splits

# Families, each with its largest member first, and how many of them pass through each prefix.
Arrangement = tuple[list[list[int]], Mapping[str, int]]


class _Step(NamedTuple):
    """One step of a chain, and the cheaper forms of the data that make no difference to it."""

    template: Template
    takes_arrays: bool  # for a numeric DataFrame
    takes_plain_targets: bool  # an array for a pandas `y`


@dataclass(kw_only=True, eq=False)
class FoldJob(Job):
    """Experiments on the same data and treatment, each with its estimator as a chain of steps.

    Chains that begin alike share their leading steps. Those that differ only in the size of a
    final ensemble are a family, which is read from one fit of its largest member.
    """

    CODE_FIELDS = ("chains", "treatment", "scorers")

    problem: Problem
    indices: Splits
    treatment: Treatment
    chains: tuple[Chain, ...]
    scorers: tuple[Scorer, ...]
    required: tuple[tuple[Part, tuple[str, ...]], ...]  # of each, the first method on offer
    optional: tuple[tuple[Part, str], ...]
    _arrangements: dict[tuple[int, ...], Arrangement] = field(default_factory=dict, init=False)

    @property
    def table(self) -> Table:
        return self.problem.table

    @property
    def families(self) -> tuple[int, ...]:
        numbers: dict[str, int] = {}
        return tuple(numbers.setdefault(chain.family, len(numbers)) for chain in self.chains)

    @property
    def code(self) -> object:
        scorers = [(each.function, each.options) for each in self.scorers if not each.builtin]
        return [chain.steps for chain in self.chains], self.treatment.levels, scorers

    def _fit(self, task: FoldGroup, caught: Caught) -> Iterator[list[Fit]]:
        started, split = time.perf_counter(), task.split
        families, users = self._arranged(task.experiments)
        drain(caught)
        with self._blaming(task.experiments[0], split):
            rows = self._rows(split)
        shared = SharedStages(self._first_stage(rows, caught), users)
        truth = {part: replace(rows[part], X=None) for part in self._wanted}
        for family in families:
            largest = family[0]
            with self._blaming(largest, split):
                stage = self._fit_leading_steps(largest, split, rows["train"], shared, caught)
                model, translation, seconds = self._fit_last_step(
                    largest, split, rows["train"], stage
                )
            warned = [*stage.warnings, *drain(caught)]
            fits, unread = [], []
            for member in family:
                size = self.chains[member].size
                own, fit_time = model, stage.fit_time.plus(seconds) if member == largest else None
                if size and member != largest:
                    # Nothing tells whether a smaller fit would have given the same warnings.
                    is_quiet = len(warned) == len(stage.warnings)
                    own = ensembles.first_members(model, size) if is_quiet else None
                if own is None:
                    unread.append(member)
                    continue
                own = translation.around(own)
                fit = Fit(
                    experiment=member, split=split, fit_time=fit_time, warnings=warned, truth=truth
                )
                if member == largest:
                    fit.last_step_time = self._last_step_time(model, seconds)
                with self._blaming(member, split):
                    for part, wanted in self._wanted.items():
                        respond(own, fit, part, stage, wanted, self.problem, shares_rows=bool(size))
                    fit.warnings = [*warned, *drain(caught)]
                    self._score_model(own, fit, stage, rows)
                    drain(caught)
                fits.append(fit)
            yield fits
            for member in unread:
                yield from self._fit(FoldGroup(split, (member,)), caught)
            # Where the shared steps cost next to nothing, other workers may as well fit the rest.
            spent = time.perf_counter() - started
            if spent > DELIVERY_SECONDS and stage.fit_time.wall + stage.predict_time < spent / 20:
                return

    def _arranged(self, experiments: tuple[int, ...]) -> Arrangement:
        if experiments not in self._arrangements:
            by_family = defaultdict(list)
            for experiment in sorted(experiments, key=lambda each: -(self.chains[each].size or 0)):
                by_family[self.chains[experiment].family].append(experiment)
            families = list(by_family.values())
            keys = (key for members in families for key in ("", *self.chains[members[0]].prefixes))
            self._arrangements[experiments] = families, Counter(keys)
        return self._arrangements[experiments]

    def _rows(self, split: int) -> dict[Part, Rows]:
        train, test = self.treatment.parts(self.problem, self.indices, split, self.seed)
        rows: dict[Part, Rows] = {"train": train, "test": test}
        if not len(train.y) and "train" in self._wanted:
            raise ValueError("A model that was given fitted has no training part to score.")
        if not (self.chains[0].pairwise and len(train.y)):
            return rows
        # A precomputed kernel has a column for each row, and a model sees the training rows' only.
        return {
            part: replace(each, X=getattr(each.X, "iloc", each.X)[:, train.positions])
            for part, each in rows.items()
        }

    def _first_stage(self, rows: dict[Part, Rows], caught: Caught) -> Stage:
        inputs = {part: rows[part].X for part in self._wanted}
        stage = Stage(rows["train"].X, inputs, warnings=tuple(drain(caught)))
        # A step may overwrite its input, which these would read afterwards.
        return stage.private() if "train" in inputs or self._model_scorers else stage

    def _fit_leading_steps(
        self, experiment: int, position: int, train: Rows, shared: SharedStages, caught: Caught
    ) -> Stage:
        """Return the last step's input, starting from the furthest stage that is at hand."""
        chain, split = self.chains[experiment], self.splits[position]
        keys = ("", *chain.prefixes)
        depth, stage = shared.enter(keys)
        if stage.state is None:
            randomness.seed_globals(fit_seed(self.seed, split.repeat, split.fold, "global"))
        else:
            randomness.set_global_state(stage.state)
        for index, step in enumerate(self._steps[experiment][depth:], depth):
            stage = shared.take(keys, index, stage)
            if step.takes_arrays:
                stage = stage.as_arrays()
            if index < len(chain.prefixes):
                transformer = step.template.build(self.seed, split.repeat, split.fold)
                stage = transform(transformer, stage, self._targets(step, train), train, caught)
        return stage

    def _fit_last_step(
        self, experiment: int, position: int, train: Rows, stage: Stage
    ) -> tuple[Any, Translation, clock.Seconds]:
        step, split = self._steps[experiment][-1], self.splits[position]
        model = step.template.build(self.seed, split.repeat, split.fold)
        if not split.n_train:  # it was given fitted, to be scored
            return thawed(model), Translation(), clock.Seconds()
        if isinstance(model, Validated):
            return self._fit_validated(model, step, split, replace(train, X=stage.X))
        return self._fit_learner(model, replace(train, X=stage.X), self._targets(step, train))

    def _fit_validated(
        self, given: Validated, step: _Step, split: Split, train: Rows
    ) -> tuple[Any, Translation, clock.Seconds]:
        """Set rows aside, and fit all of a pipeline without them."""
        units, model = train.groups, given.estimator
        if units is None and self.indices.groups is not None:
            units = self.indices.groups[train.positions]  # copies of a row
        seed = fit_seed(self.seed, split.repeat, split.fold, "validation")
        stratify = self.problem.classes is not None
        train, watched = validation.set_aside(train, units, given.share, seed, stratify=stratify)
        started = clock.now()
        train, y, watched = validation.fit_leading_steps(
            model, train, self._targets(step, train), watched
        )
        watched = replace(watched, y=self._targets(step, watched))
        last, translation, _ = self._fit_learner(last_step(model), train, y, watched)
        fitted = with_last_step(model, translation.around(last))
        return fitted, Translation(), clock.since(started)

    def _fit_learner(
        self, model: Any, train: Rows, y: Any, watched: Rows | None = None
    ) -> tuple[Any, Translation, clock.Seconds]:
        translation = prepare(model, train.X, y, self.table.positive)
        X, y = translation.features(train.X), translation.targets(y)  # the debugger's names
        weights, evaluation = weight_arguments(model, train), {}
        if watched:
            data = translation.features(watched.X), translation.targets(watched.y)
            evaluation = validation.watching(learner_of(model), *data, watched.sample_weight)
        with given_groups(model, train, weighted=bool(weights)) as groups:
            if self.pause:
                breakpoint()
            started = clock.now()
            # A frozen model's fit would only look for scikit-learn's signs of a fit.
            if not is_frozen(model):
                model.fit(X, y, **weights, **groups, **evaluation)
            return model, translation, clock.since(started)

    def _last_step_time(self, model: Any, seconds: clock.Seconds) -> float | None:
        """A pipeline that was fitted in one piece has none, or NaN where one was asked for."""
        if not isinstance(model, Pipeline):
            return seconds.wall
        is_asked = any(each.record.identity == "last_step_time" for each in self.scorers)
        return math.nan if is_asked else None

    def _targets(self, step: _Step, train: Rows) -> Any:
        return train.y.copy() if step.takes_plain_targets else targets_of(self.table, train)

    def _score_model(self, last: Any, fit: Fit, stage: Stage, rows: dict[Part, Rows]) -> None:
        names = self.chains[fit.experiment].names
        for scorer in self._model_scorers:
            model = Pipeline(list(zip(names, (*stage.steps, last), strict=True))) if names else last
            if isinstance(scorer, Keeper):
                fit.scores[scorer.record.key] = scorer.read(model)
                continue
            part = rows[scorer.record.part]
            own = replace(part, X=copied(part.X), y=targets_of(self.table, part))
            fit.scores[scorer.record.key] = scoring.score_model(scorer, model, own)

    def _score(self, fits: Sequence[Fit]) -> None:
        found: dict[tuple[Part, tuple[str, ...]], scoring.Predicted] = {}

        def predicted(part: Part, methods: tuple[str, ...]) -> scoring.Predicted:
            if (part, methods) not in found:
                values = [fit.arrays[best_response(fit.kinds, part, methods) or ""] for fit in fits]
                truth = [fit.truth[part] for fit in fits]
                found[part, methods] = scoring.Predicted(self.problem, truth, values)
            return found[part, methods]

        for fit, counts in zip(fits, predicted("test", ("predict",)).counts(), strict=True):
            fit.counts = counts
        for scorer in self.scorers:
            if scorer.methods and not scorer.reads_meta:  # side columns stay in the test's process
                scores = predicted(scorer.record.part, scorer.methods).score(scorer)
                for fit, score in zip(fits, scores, strict=True):
                    fit.scores[scorer.record.key] = score

    def _compared(self, scores: Mapping[str, float]) -> Mapping[str, float]:
        # A time varies, and so may what is kept, and the size of a model that holds a date.
        records = [each.record for each in self._model_scorers if not isinstance(each, Keeper)]
        return {each.key: scores[each.key] for each in records if not each.traits.is_cost}

    @cached_property
    def _model_scorers(self) -> list[Scorer]:
        return [scorer for scorer in self.scorers if scorer.needs_model]

    @cached_property
    def _steps(self) -> list[list[_Step]]:
        """By experiment. Project code, or the debugger, could notice another form of the data."""
        steps = []
        for chain, modules in zip(self.chains, self.modules, strict=True):
            unseen = not (self.pause or modules)
            steps.append(
                [
                    _Step(
                        template,
                        unseen and not self._model_scorers and ignores_names(template.estimator),
                        unseen and ignores_target_form(template.estimator),
                    )
                    for template in chain.templates()
                ]
            )
        return steps

    @cached_property
    def _wanted(self) -> dict[Part, WantedResponses]:
        """The parts to predict, of which the test part is always one."""
        asked = {part for part, _ in (*self.required, *self.optional)}
        parts: tuple[Part, ...] = ("test", "train") if "train" in asked else ("test",)
        return {
            part: WantedResponses(
                [each for at, each in self.required if at == part and each != ("predict",)],
                [each for at, each in self.optional if at == part and each != "predict"],
            )
            for part in parts
        }
