"""From the arguments of `evaluate` to experiments with keys. Bad input stops here."""

from __future__ import annotations

import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pytest_mlexp.data.dataset import Dataset
from pytest_mlexp.data.guards.leaks import Leak
from pytest_mlexp.data.table import Table, Task
from pytest_mlexp.errors import FoldError, UsageError
from pytest_mlexp.fingerprint import Fingerprint, config_ingredients, fingerprint, named_files
from pytest_mlexp.hashing import digest, unique_key
from pytest_mlexp.records import AlgorithmRecord, Design, ExperimentRecord, Level, Split
from pytest_mlexp.secrecy import redact_level
from pytest_mlexp.spec.arguments import check_distinct
from pytest_mlexp.spec.conditions import Condition
from pytest_mlexp.spec.estimators.algorithm import Algorithm, is_pairwise, is_supervised, task_of
from pytest_mlexp.spec.estimators.copies import private_copy
from pytest_mlexp.spec.estimators.metadata import can_be_weighted
from pytest_mlexp.spec.factors import RESERVED_COLUMNS, Factor, label_levels
from pytest_mlexp.spec.metrics import Scorer, check_metric
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.spec.settings import Settings
from pytest_mlexp.spec.splits import Splits, count_splits, make_splits

# Raise this when a change to the engine gives the same key another outcome.
ENGINE_VERSION = 2
_CACHED_INDICES = 20_000_000
_UNCHANGED = Condition()


@dataclass(eq=False)
class Data:
    """A dataset as it was when it was planned, with its splits."""

    dataset: Dataset
    key: str  # of its values, as the records have it
    table_key: str  # of those and the form of y: all that a fit can see
    origin: str
    task: Task
    seed: int
    cv: Any
    splits: Splits
    loaded: Problem | None
    files: str  # a digest of the files that X names, if any

    def problem(self) -> Problem:
        return self.loaded or self.reload()

    def reload(self) -> Problem:
        table = self.dataset.load(self.seed)
        if table.key != self.table_key or named_files(table.X) != self.files:
            raise FoldError(
                f"The dataset {self.dataset.name!r} has changed since it was evaluated, so more "
                "of those results cannot be computed. Evaluate it again."
            )
        self.loaded = Problem(table, self.task)
        return self.loaded


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    record: ExperimentRecord
    design: Design
    algorithm: Algorithm
    data: Data | None  # None for trials
    condition: Condition
    environment: Mapping[str, str]
    error: str | None = None  # why a sweep's point could not even be planned

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def modules(self) -> frozenset[str]:
        return self.algorithm.fingerprint.modules | self.condition.fingerprint.modules

    @property
    def obstacle(self) -> str | None:
        return self.algorithm.fingerprint.obstacle or self.condition.fingerprint.obstacle

    def algorithm_record(self) -> AlgorithmRecord:
        return AlgorithmRecord(
            key=self.record.algorithm_key,
            name=self.record.algorithm,
            estimator=self.algorithm.qualified_name,
            parameters=self.algorithm.parameters,
            ingredients=self.algorithm.fingerprint.ingredients,
        )


class Planner:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._cv: tuple[Any, str | None] = None, _name_of(None)
        self._splits: OrderedDict[tuple[Any, ...], Splits] = OrderedDict()

    def cross(
        self,
        estimators: Mapping[str, Any],
        datasets: Sequence[Dataset],
        cv: Any,
        factors: Sequence[Factor],
        scorers: Sequence[Scorer],
    ) -> list[Experiment]:
        """Plan every algorithm on every dataset at every combination of levels."""
        _check_factors(factors)
        copies = {name: private_copy(name, estimator) for name, estimator in estimators.items()}
        problems = [self.problem(dataset, copies, scorers) for dataset in datasets]
        combinations = math.prod(len(factor.levels) for factor in factors)
        self.check_size(len(copies) * combinations * sum(count_splits(cv, p) for p in problems))
        seed = self.settings.seed
        data = [self.data(*pair, cv, seed) for pair in zip(datasets, problems, strict=True)]
        for each, factor in itertools.product(data, factors):
            smallest = min(split.n_train for split in each.splits.design.splits)
            factor.check(each.problem().table, smallest)

        plain = {name: Algorithm.of(estimator) for name, estimator in copies.items()}
        conditions: dict[str, Condition] = {}
        variants = []
        for picks in itertools.product(*(range(len(factor.levels)) for factor in factors)):
            picked = list(zip(factors, picks, strict=True))
            chosen = [(factor, factor.levels[pick]) for factor, pick in picked]
            condition = Condition.of(chosen)
            condition = conditions.setdefault(_key(condition.fingerprint), condition)
            columns = {factor.name: factor.labels[pick] for factor, pick in picked}
            for name, algorithm in plain.items():
                configured = _configured(name, algorithm, chosen)
                for each in data if configured is not algorithm else ():
                    _check_suits(
                        name, configured.estimator, each.dataset.name, each.problem().table
                    )
                variants.append(partial(self.experiment, name, configured, columns, condition))
        by_algorithm = [variants[start :: len(plain)] for start in range(len(plain))]
        return [make(data=each) for makers in by_algorithm for each in data for make in makers]

    def trials(
        self, name: str, function: Callable[..., Any], repeats: int, grid: Mapping[str, Any]
    ) -> list[Experiment]:
        axes = {}
        for axis, given in grid.items():
            if isinstance(given, set | frozenset):
                raise UsageError(f"Give {axis} as a list: a set has no fixed order.")
            labels, levels = label_levels(given if _is_axis(given) else [given])
            _check_column(axis, labels)
            axes[axis] = list(zip(labels, levels, strict=True))
        self.check_size(repeats * math.prod(map(len, axes.values())))
        splits = tuple(
            Split(key := digest("trial", repeat), key, repeat, 0, 0, 1) for repeat in range(repeats)
        )
        design = Design(key=digest("trials", repeats), kind="trials", splits=splits, rows=repeats)
        experiments = []
        for picked in itertools.product(*axes.values()):
            columns = {axis: label for axis, (label, _) in zip(axes, picked, strict=True)}
            point = {axis: level for axis, (_, level) in zip(axes, picked, strict=True)}
            algorithm = Algorithm.of(partial(function, **point))
            experiments.append(self.experiment(name, algorithm, columns, design=design))
        return experiments

    def problem(
        self, dataset: Dataset, estimators: Mapping[str, Any], scorers: Sequence[Scorer]
    ) -> Problem:
        table = dataset.load(self.settings.seed)
        problem = Problem(table, _task(dataset.name, table, estimators))
        for name, estimator in estimators.items():
            if not scorers and not is_supervised(estimator):
                raise UsageError(
                    f"{name!r} is neither a classifier nor a regressor, so what it predicts is no "
                    "guess at the targets. Give metrics= that suit it."
                )
            _check_suits(name, estimator, dataset.name, table)
        for scorer in scorers:
            try:
                check_metric(scorer, problem)
            except UsageError as error:
                raise UsageError(f"On {dataset.name!r}: {error}") from None
        return problem

    def data(self, dataset: Dataset, problem: Problem, cv: Any, seed: int) -> Data:
        try:
            splits = self._cached_splits(cv, problem, seed, dataset.allow)
        except UsageError as error:
            raise UsageError(f"On {dataset.name!r}: {error}") from error.__cause__
        table = problem.table
        return Data(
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
        condition: Condition = _UNCHANGED,
        *,
        data: Data | None = None,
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
                _key(condition.fingerprint),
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
                **_code_of(condition.fingerprint),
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
            condition=condition,
            environment=environment,
        )

    def reseeded(self, experiments: Sequence[Experiment], seed: int) -> list[Experiment]:
        self.check_unchanged(experiments)
        planner = Planner(replace(self.settings, seed=seed))
        data = {}
        for old in {experiment.data for experiment in experiments if experiment.data}:
            problem = Problem(old.dataset.load(seed), old.task)
            data[old] = planner.data(old.dataset, problem, old.cv, seed)
        return [
            planner.experiment(
                old.record.algorithm,
                old.algorithm,
                old.record.factors,
                old.condition,
                data=data[old.data] if old.data else None,
                design=old.design,
            )
            for old in experiments
        ]

    def check_unchanged(self, experiments: Iterable[Experiment]) -> None:
        """Refuse to add folds to experiments whose keys no longer describe them."""
        seen: set[Any] = set()
        for experiment in experiments:
            algorithm, condition, data = experiment.algorithm, experiment.condition, experiment.data
            if data and data not in seen:
                data.reload()
            same = self._environment() == experiment.environment
            if algorithm not in seen:
                same &= fingerprint(algorithm.estimator).key == algorithm.fingerprint.key
            if condition.levels and condition not in seen:
                same &= fingerprint(condition.levels).key == condition.fingerprint.key
            if not same:
                raise changed_since(experiment)
            seen.update((algorithm, condition, data))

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
        self._splits.move_to_end(key)
        splits = self._splits[key]
        size = splits.design.rows * len(splits.design.splits)
        while len(self._splits) > max(1, min(256, _CACHED_INDICES // size)):
            self._splits.popitem(last=False)
        return splits


def changed_since(experiment: Experiment) -> FoldError:
    return FoldError(
        f"The code, settings or inputs behind {experiment.record.label} have changed since it was "
        "evaluated, so no more of its folds can be fitted. Evaluate it again, or read the results "
        "before the change (a monkeypatch, for instance) is made."
    )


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


def _configured(name: str, algorithm: Algorithm, levels: list[tuple[Factor, Any]]) -> Algorithm:
    configuring = [pair for pair in levels if type(pair[0]).configure is not Factor.configure]
    if not configuring:
        return algorithm
    estimator = private_copy(name, algorithm.estimator)
    for factor, level in configuring:
        estimator = factor.configure(estimator, level)
    return Algorithm.of(private_copy(name, estimator))


def _check_suits(name: str, estimator: Any, dataset: str, table: Table) -> None:
    if table.sample_weight is not None and not can_be_weighted(estimator):
        raise UsageError(
            f"{dataset!r} has sample weights, but the fit of {name!r} takes none, or resamples "
            "the rows. Choose another learner, or make the Dataset without sample_weight."
        )
    rows = len(table.y)
    shape = getattr(table.X, "shape", (rows,))
    if shape != (rows, rows) and is_pairwise(estimator):
        raise UsageError(
            f"{name!r} takes precomputed distances or kernel values, so X must be a square matrix "
            f"with a column for each row, but that of {dataset!r} has the shape {shape}. Give the "
            "matrix of all rows against all rows, or name a metric or kernel to compute."
        )


def _task(dataset: str, table: Table, estimators: Mapping[str, Any]) -> Task:
    claimed = {task_of(estimator): name for name, estimator in estimators.items()}
    classifier, regressor = claimed.get("classification"), claimed.get("regression")
    if regressor and table.task == "classification":
        raise UsageError(
            f"{regressor!r} is a regressor, but the targets of {dataset!r} are class labels. Use "
            "a classifier or, if they are quantities, give the Dataset task='regression'."
        )
    if classifier and table.task == "regression":
        raise UsageError(
            f"{classifier!r} is a classifier, but the targets of {dataset!r} are quantities. Use "
            "a regressor, or turn the targets into classes. (A file's target is its last column, "
            "unless target= names another.)"
        )
    if classifier and regressor:
        raise UsageError(
            f"{classifier!r} is a classifier and {regressor!r} a regressor. Evaluate them apart."
        )
    if not (table.task or classifier or regressor):
        raise UsageError(
            f"The targets of {dataset!r} could be classes or quantities, and the algorithm does "
            "not say which it predicts. Give the Dataset task='classification' or 'regression'."
        )
    return table.task or ("classification" if classifier else "regression")


def _check_factors(factors: Sequence[Factor]) -> None:
    for factor in factors:
        if not isinstance(factor, Factor):
            raise UsageError(f"{factor!r} is no factor. Give, say, factors=[LabelNoise([0, 0.2])].")
        _check_column(factor.name, factor.labels)
    check_distinct("factors", [factor.name for factor in factors], "List all levels in one.")


def _check_column(name: str, levels: Sequence[Any]) -> None:
    if name in RESERVED_COLUMNS:
        raise UsageError(f"{name!r} is a column of every result. Choose another name.")
    if not levels:
        raise UsageError(f"{name!r} has no levels. Give at least one.")
    check_distinct(f"levels of {name!r}", levels, "List each level once.")


def _is_axis(values: Any) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | bytes | tuple)
