"""Fitting estimators on one split, doing the work that they share once."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sklearn.pipeline import Pipeline

from pytest_mlexp import randomness
from pytest_mlexp.data.table import Rows, Table
from pytest_mlexp.data.targets import targets_of
from pytest_mlexp.fit import clock, predictions, scoring
from pytest_mlexp.fit.groups import given_groups
from pytest_mlexp.fit.job import DELIVERY_SECONDS, Caught, Fit, Job, drain
from pytest_mlexp.fit.predictions import best_response, response_name
from pytest_mlexp.fit.shortcuts import ensembles
from pytest_mlexp.fit.shortcuts.answers import answering_once
from pytest_mlexp.fit.shortcuts.arrays import ignores_names
from pytest_mlexp.fit.shortcuts.chains import Chain
from pytest_mlexp.fit.shortcuts.stages import RECENT, Stage, copied, transform
from pytest_mlexp.fit.work import FoldGroup
from pytest_mlexp.records import Part
from pytest_mlexp.spec.estimators import seeds
from pytest_mlexp.spec.estimators.components import is_frozen
from pytest_mlexp.spec.estimators.metadata import ignores_target_form, weight_arguments
from pytest_mlexp.spec.factors.treatment import Treatment
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.spec.splits import Splits

# Families, each with its largest member first, and how many of them pass through each prefix.
Arrangement = tuple[list[list[int]], Mapping[str, int]]
_AS_IT_IS = nullcontext()


@dataclass(kw_only=True, eq=False)
class FoldJob(Job):
    CODE_FIELDS = ("chains", "treatment", "scorers")

    problem: Problem
    indices: Splits
    treatment: Treatment
    chains: tuple[Chain, ...]
    scorers: tuple[Scorer, ...]
    required: tuple[tuple[Part, tuple[str, ...]], ...]  # of each, the first method on offer
    optional: tuple[tuple[Part, str], ...]
    setting: str | None = None  # all else that decides a stage, if later calls may start from it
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

    @cached_property
    def _templates(self) -> list[list[seeds.Template]]:
        return [chain.templates() for chain in self.chains]

    @cached_property
    def _takes_arrays(self) -> list[list[bool]]:
        """By chain and step. Project code could notice that a model has no feature names."""
        hidden = not self.pause and not any(scorer.needs_model for scorer in self.scorers)
        return [
            [hidden and not modules and ignores_names(step) for step in chain.steps]
            for chain, modules in zip(self.chains, self.modules, strict=True)
        ]

    @cached_property
    def _takes_plain_targets(self) -> list[list[bool]]:
        """By chain and step: whether an array will do for a pandas `y`."""
        return [
            [not (self.pause or modules) and ignores_target_form(step) for step in chain.steps]
            for chain, modules in zip(self.chains, self.modules, strict=True)
        ]

    def _targets(self, experiment: int, step: int, train: Rows) -> Any:
        table = self.problem.table
        if table.form is None or self._takes_plain_targets[experiment][step]:
            return train.y.copy()
        return targets_of(table, train)

    @cached_property
    def _parts(self) -> tuple[Part, ...]:
        asked = {part for part, _ in (*self.required, *self.optional)}
        return ("test", "train") if "train" in asked else ("test",)

    @cached_property
    def _methods(self) -> dict[Part, tuple[list[tuple[str, ...]], list[str]]]:
        """By part: the required methods and the optional ones, besides predict."""
        return {
            part: (
                [each for at, each in self.required if at == part and each != ("predict",)],
                [each for at, each in self.optional if at == part and each != "predict"],
            )
            for part in self._parts
        }

    def _fit(self, task: FoldGroup, caught: Caught) -> Iterator[list[Fit]]:
        started = time.perf_counter()
        families, uses = self._arranged(task.experiments)
        drain(caught)
        with self._blaming(task.experiments[0], task.split):
            rows = self._rows(task.split)
        inputs = {part: rows[part].X for part in self._parts}
        raw = Stage(rows["train"].X, inputs, warnings=tuple(drain(caught)))
        if "train" in inputs or any(scorer.needs_model for scorer in self.scorers):
            raw = raw.private()
        stages = {"": raw}
        users = dict(uses)
        for members in families:
            with self._blaming(members[0], task.split):
                stage = self._lead(members[0], task.split, rows["train"], stages, users, caught)
            yield self._fit_family(members, task.split, rows, stage, caught)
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
        if not self.chains[0].pairwise:
            return rows
        return {
            part: replace(each, X=getattr(each.X, "iloc", each.X)[:, train.positions])
            for part, each in rows.items()
        }

    def _lead(
        self,
        experiment: int,
        split: int,
        train: Rows,
        stages: dict[str, Stage],
        users: dict[str, int],
        caught: Caught,
    ) -> Stage:
        """Fit a chain's leading steps, from the furthest stage that another chain has reached."""
        chain, place = self.chains[experiment], (self.setting, self._parts, self.splits[split].key)
        keys = ("", *chain.prefixes)
        lasting = chain.prefixes[: chain.library_steps] if self.setting else ()
        for key in reversed(lasting):
            if recent := RECENT.get((key, *place)):
                stages[key] = recent
                break
        for index, key in enumerate(keys):
            users[key] -= 1
            if key in stages:
                depth = index
        stage = stages[keys[depth]]
        repeat, fold = self.splits[split].repeat, self.splits[split].fold
        if stage.state is None:
            randomness.seed_globals(seeds.fit_seed(self.seed, repeat, fold, "global"))
        else:
            randomness.set_global_state(stage.state)
        for index in range(depth, len(keys)):
            following = users[keys[index + 1]] if index + 1 < len(keys) else 0
            if users[keys[index]] > following:  # a later chain branches off here
                stages[keys[index]] = stage
                stage = stage.private()
            else:
                stages.pop(keys[index], None)
            if self._takes_arrays[experiment][index]:
                stage = stage.as_arrays()
            if index + 1 < len(keys):
                step = self._templates[experiment][index].build(self.seed, repeat, fold)
                stage = transform(
                    step, stage, self._targets(experiment, index, train), train, caught
                )
                if index < len(lasting):
                    RECENT.keep((lasting[index], *place), stage)
        return stage

    def _fit_family(
        self, members: list[int], split: int, rows: dict[Part, Rows], stage: Stage, caught: Caught
    ) -> list[Fit]:
        place, train = self.splits[split], rows["train"]
        with self._blaming(members[0], split):
            model = self._templates[members[0]][-1].build(self.seed, place.repeat, place.fold)
            X, y = stage.X, self._targets(members[0], -1, train)  # the debugger's names for them
            weights = weight_arguments(model, train)
            with given_groups(model, train, weighted=bool(weights)) as groups:
                if self.pause:
                    breakpoint()
                started = clock.now()
                # A frozen model's fit would only look for scikit-learn's signs of a fit.
                if not is_frozen(model):
                    model.fit(X, y, **weights, **groups)
                seconds = clock.since(started)
        warned = [*stage.warnings, *drain(caught)]
        truth = {part: rows[part].without_features() for part in self._parts}
        fits = []
        for member in members:
            size, whole = self.chains[member].size, member == members[0]
            fit = Fit(
                experiment=member,
                split=split,
                fit_time=stage.fit_time.plus(seconds) if whole else None,
                warnings=warned,
                truth=truth,
            )
            with self._blaming(member, split):
                own = model if whole or size is None else ensembles.resized(model, size)
                self._predict(own, fit, stage)
                fit.warnings = [*warned, *drain(caught)]
                self._score_model(own, fit, stage, rows)
                drain(caught)
            fits.append(fit)
        return fits

    def _predict(self, model: Any, fit: Fit, stage: Stage) -> None:
        for part, X in stage.inputs.items():
            methods = self._offered(model, part, fit.kinds)
            rows, latest, several = len(fit.truth[part].y), [X], len(methods) > 1
            with answering_once(model, latest) if several else _AS_IT_IS:
                for method, required in methods.items():
                    started = clock.wall()
                    if several or self.chains[fit.experiment].size:
                        latest[0] = copied(X)  # a model with copy=False in it overwrites them
                    try:
                        values = predictions.predict(model, method, latest[0], rows, self.problem)
                    except Exception:
                        if required:
                            raise
                        continue  # nothing needs it yet; whatever does will refit and see why
                    fit.arrays[response_name(part, method)] = values
                    fit.kinds.append(response_name(part, method))
                    if part == "test" and method == "predict":
                        fit.predict_time = stage.predict_time + clock.wall() - started

    def _offered(self, model: Any, part: Part, kinds: list[str]) -> dict[str, bool]:
        """Return the methods to call, and whether each is required. Mark the lacking in `kinds`."""
        required, optional = self._methods[part]
        offered, lacking = {"predict": True}, []
        for choice in required:
            for method in choice:
                if method in offered or predictions.offers(model, method):
                    offered[method] = True
                    break
                lacking.append(method)
            else:
                raise AttributeError(
                    f"{type(model).__name__} has no {' or '.join(choice)}. Choose a metric that "
                    "needs only labels, or a model that gives such scores."
                )
        for method in optional:
            try:
                if predictions.offers(model, method):
                    offered.setdefault(method, False)
                else:
                    lacking.append(method)
            except Exception:  # a property that refuses
                continue
        kinds += [
            predictions.not_offered(response_name(part, method))
            for method in dict.fromkeys(lacking)
        ]
        return offered

    def _score_model(self, last: Any, fit: Fit, stage: Stage, rows: dict[Part, Rows]) -> None:
        for scorer in self.scorers:
            if scorer.needs_model:
                names = self.chains[fit.experiment].names
                model = (
                    Pipeline(list(zip(names, (*stage.steps, last), strict=True))) if names else last
                )
                part = rows[scorer.record.part]
                own = replace(part, X=copied(part.X), y=targets_of(self.problem.table, part))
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
            if scorer.methods:
                scores = predicted(scorer.record.part, scorer.methods).score(scorer)
                for fit, score in zip(fits, scores, strict=True):
                    fit.scores[scorer.record.key] = score

    def _compared(self, scores: Mapping[str, float]) -> Mapping[str, float]:
        return {
            each.record.key: scores[each.record.key] for each in self.scorers if each.needs_model
        }
