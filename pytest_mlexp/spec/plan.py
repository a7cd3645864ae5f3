"""From the arguments of `evaluate` to experiments with keys. Bad input stops here."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cachetools import LRUCache

from pytest_mlexp.data.dataset import Dataset, load_with_meta
from pytest_mlexp.data.guards.leaks import Leak
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import Fingerprint, config_ingredients, fingerprint, named_files
from pytest_mlexp.hashing import digest, unique_key
from pytest_mlexp.records import Design, ExperimentRecord, Level
from pytest_mlexp.secrecy import redact_level
from pytest_mlexp.spec.arguments import check_distinct
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.estimators.boosters import with_validation
from pytest_mlexp.spec.estimators.fitted import frozen, wider_classes
from pytest_mlexp.spec.estimators.seeds import release_seeds
from pytest_mlexp.spec.estimators.unfitted import private_copy
from pytest_mlexp.spec.experiments import Experiment, SplitDataset, changed_since
from pytest_mlexp.spec.factors import Factor
from pytest_mlexp.spec.factors.treatment import Treatment
from pytest_mlexp.spec.levels import check_column
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.spec.settings import Settings
from pytest_mlexp.spec.splits import (
    AllRows,
    Splits,
    count_splits,
    cv_for,
    make_splits,
    table_for,
    under_seeds,
)
from pytest_mlexp.spec.suitability import check_estimator, load_problem

# Raise this when a change to the engine gives the same key another outcome.
ENGINE_VERSION = 2
_CACHED_INDICES = 20_000_000
_CACHED_DESIGNS = 256
_UNCHANGED = Treatment()


class Planner:
    """Makes experiments under one run's settings.

    It keeps recent splits, because the tests of a run often split a dataset in the same way.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._cv: tuple[Any, str | None] = None, _name_of(None)
        self._splits: LRUCache[tuple[object, ...], Splits] = LRUCache(_CACHED_INDICES, _weight)

    def cross(
        self,
        estimators: Mapping[str, Any],
        datasets: Sequence[Dataset],
        cv: Any,
        factors: Sequence[Factor],
        scorers: Sequence[Scorer],
        *,
        seeds: int | None = None,
        validation: float | None = None,
    ) -> list[Experiment]:
        """Plan every algorithm on every dataset at every combination of levels."""
        _check_factors(factors)
        copies = {name: private_copy(name, estimator) for name, estimator in estimators.items()}
        seed = self.settings.seed
        problems = [load_problem(dataset, seed, copies, scorers) for dataset in datasets]
        combinations = math.prod(len(factor.levels) for factor in factors)
        cvs = [cv_for(cv, dataset.name) for dataset in datasets]
        splits = sum(map(count_splits, cvs, problems)) * (seeds or 1)
        self.check_size(len(copies) * combinations * splits)
        data = [
            self.data(*each, seed, seeds or 1) for each in zip(datasets, problems, cvs, strict=True)
        ]
        for each, factor in itertools.product(data, factors):
            smallest = min(split.n_train for split in each.splits.design.splits)
            factor.check(each.problem().table, smallest)

        def algorithm_of(name: str, estimator: Any) -> Algorithm:
            if seeds:
                release_seeds(estimator)
            return Algorithm.of(with_validation(name, estimator, validation))

        plain: dict[str, Algorithm] = {}
        treatments: dict[str, Treatment] = {}
        variants = []
        for picks in itertools.product(*(range(len(factor.levels)) for factor in factors)):
            picked = list(zip(factors, picks, strict=True))
            chosen = [(factor, factor.levels[pick]) for factor, pick in picked]
            treatment = Treatment.of(chosen)
            treatment = treatments.setdefault(_key(treatment.fingerprint), treatment)
            columns = {factor.name: factor.labels[pick] for factor, pick in picked}
            for name, given in copies.items():
                estimator = _configured(name, given, chosen)
                if estimator is given:
                    algorithm = plain[name] = plain.get(name) or algorithm_of(name, given)
                else:
                    for each in data:
                        check_estimator(name, estimator, each.dataset.name, each.problem().table)
                    algorithm = algorithm_of(name, estimator)
                variants.append(partial(self.experiment, name, algorithm, columns, treatment))
        by_algorithm = [variants[start :: len(copies)] for start in range(len(copies))]
        return [make(data=each) for makers in by_algorithm for each in data for make in makers]

    def scoring(
        self, models: Mapping[str, Any], datasets: Sequence[Dataset], scorers: Sequence[Scorer]
    ) -> list[Experiment]:
        """Plan each fitted model on all rows of each dataset."""
        wrapped = {name: frozen(name, model) for name, model in models.items()}
        seed = self.settings.seed
        problems = {each: load_problem(each, seed, wrapped, scorers) for each in datasets}
        data: dict[tuple[Dataset, AllRows], SplitDataset] = {}
        experiments = []
        for name, model in wrapped.items():
            algorithm = Algorithm.of(model)
            for dataset, problem in problems.items():
                cv = AllRows(wider_classes(name, model, dataset.name, problem))
                if (dataset, cv) not in data:
                    data[dataset, cv] = self.data(dataset, problem, cv, seed)
                experiments.append(self.experiment(name, algorithm, {}, data=data[dataset, cv]))
        return experiments

    def data(
        self, dataset: Dataset, problem: Problem, cv: Any, seed: int, seeds: int = 1
    ) -> SplitDataset:
        if (wider := table_for(cv, problem.table)) is not problem.table:
            problem = Problem(wider, problem.task, problem.meta)
        try:
            splits = under_seeds(self._cached_splits(cv, problem, seed, dataset.allow), seeds)
        except UsageError as error:
            raise UsageError(f"On {dataset.name!r}: {error}") from error.__cause__
        table = problem.table
        return SplitDataset(
            dataset=dataset,
            key=table.values_key,
            table_key=table.key,
            origin=table.origin,
            task=problem.task,
            seed=seed,
            cv=cv,
            splits=splits,
            loaded=problem,
            files=named_files(table.X),
        )

    def experiment(
        self,
        name: str,
        algorithm: Algorithm,
        columns: Mapping[str, Level],
        treatment: Treatment = _UNCHANGED,
        *,
        data: SplitDataset | None = None,
        design: Design | None = None,
    ) -> Experiment:
        seed = data.seed if data else self.settings.seed
        environment = self._environment()
        algorithm_key = _key(algorithm.fingerprint)
        content = {"data": data.table_key} if data else {}
        if data and data.files:
            content["named files"] = data.files
        record = ExperimentRecord(
            key=digest(
                ENGINE_VERSION,
                algorithm_key,
                data and (data.table_key, data.task, data.files),
                _key(treatment.fingerprint),
                seed,
                sorted(environment.items()),
            ),
            algorithm=name,
            algorithm_key=algorithm_key,
            dataset=data.dataset.name if data else "",
            dataset_key=data.key if data else None,
            factors={column: _public(column, level) for column, level in columns.items()},
            seed=seed,
            ingredients={
                **_code_of(treatment.fingerprint),
                **algorithm.fingerprint.ingredients,
                **environment,
                **content,
            },
        )
        design = data.splits.design if data else design
        assert design is not None
        return Experiment(
            record=record,
            design=design,
            algorithm=algorithm,
            data=data,
            treatment=treatment,
            environment=environment,
        )

    def reseeded(self, experiments: Sequence[Experiment], seed: int) -> list[Experiment]:
        self.check_unchanged(experiments)
        planner = Planner(replace(self.settings, seed=seed))
        data = {}
        for old in {experiment.data for experiment in experiments if experiment.data}:
            table, meta = load_with_meta(old.dataset, seed)
            problem = Problem(table, old.task, meta)
            data[old] = planner.data(old.dataset, problem, old.cv, seed, old.splits.design.seeds)
        return [
            planner.experiment(
                old.record.algorithm,
                old.algorithm,
                old.record.factors,
                old.treatment,
                data=data[old.data] if old.data else None,
                design=old.design,
            )
            for old in experiments
        ]

    def check_unchanged(self, experiments: Iterable[Experiment]) -> None:
        """Refuse to add folds to experiments whose keys no longer describe them."""
        seen: set[Any] = set()
        for experiment in experiments:
            algorithm, treatment, data = experiment.algorithm, experiment.treatment, experiment.data
            if data and data not in seen:
                data.reload()
            same = self._environment() == experiment.environment
            if algorithm not in seen:
                same &= algorithm.is_unchanged()
            if treatment.levels and treatment not in seen:
                same &= fingerprint(treatment.levels).key == treatment.fingerprint.key
            if not same:
                raise changed_since(experiment)
            seen.update((algorithm, treatment, data))

    def check_size(self, folds: int) -> None:
        if folds > self.settings.max_folds:
            raise UsageError(
                f"This would fit {folds:,} folds, and the limit is {self.settings.max_folds:,}. "
                "Use fewer splits or levels, or raise mlexp_max_folds (max_folds= in a Lab)."
            )

    def _environment(self) -> dict[str, str]:
        environment = config_ingredients()
        if self.settings.threads != 1:
            environment = {**environment, "config:threads": str(self.settings.threads)}
        return environment

    def _cached_splits(
        self, cv: Any, problem: Problem, seed: int, allow: frozenset[Leak]
    ) -> Splits:
        if cv is not self._cv[0]:  # each call has its own copy, so one fingerprint serves it
            self._cv = cv, _name_of(cv)
        if (name := self._cv[1]) is None:
            return make_splits(cv, problem, seed, allow)
        key = (problem.table.key, problem.task, seed, name, allow)
        if key not in self._splits:
            self._splits[key] = make_splits(cv, problem, seed, allow)
        return self._splits[key]


def _weight(splits: Splits) -> int:
    """Return the room that splits take in the cache. Even the largest fit, alone."""
    indices = splits.design.rows * len(splits.design.splits)
    return min(max(indices, _CACHED_INDICES // _CACHED_DESIGNS), _CACHED_INDICES)


def _name_of(cv: Any) -> str | None:
    """Return what identifies a `cv`, unless its splits have to be made each time."""
    if isinstance(cv, int | None):
        return str(cv)
    found = None if isinstance(cv, list) else fingerprint(cv)
    return found.key if found and not found.modules else None


def _key(found: Fingerprint) -> str:
    # What cannot be fingerprinted gets a key that nothing else has, so it is never reused.
    return unique_key() if found.key is None else found.key


def _public(column: str, level: Level) -> Level:
    return redact_level(column, level) if isinstance(level, str) else level


def _code_of(found: Fingerprint) -> dict[str, str]:
    return {name: value for name, value in found.ingredients.items() if name.startswith("code:")}


def _configured(name: str, estimator: Any, levels: list[tuple[Factor, Any]]) -> Any:
    configuring = [pair for pair in levels if type(pair[0]).configure is not Factor.configure]
    if not configuring:
        return estimator
    estimator = private_copy(name, estimator)
    for factor, level in configuring:
        estimator = factor.configure(estimator, level)
    return private_copy(name, estimator)


def _check_factors(factors: Sequence[Factor]) -> None:
    for factor in factors:
        if not isinstance(factor, Factor):
            raise UsageError(f"{factor!r} is no factor. Give, say, factors=[LabelNoise([0, 0.2])].")
        check_column(factor.name, factor.labels)
    check_distinct("factors", [factor.name for factor in factors], "List all levels in one.")
