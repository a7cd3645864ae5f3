"""Ordinary series in today's process, whose folds are fitted in the base's."""

from __future__ import annotations

import copy
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pytest_mlexp.data.dataset import Dataset
from pytest_mlexp.data.table import Loaded
from pytest_mlexp.errors import UsageError
from pytest_mlexp.plugin.base.protocol import GatedModel, Planned, PlanOn, Resolve
from pytest_mlexp.records import Fold
from pytest_mlexp.results.live import LiveRefitter
from pytest_mlexp.reuse.request import FoldRequest
from pytest_mlexp.reuse.rescoring import rescore
from pytest_mlexp.reuse.resolve import Resolver
from pytest_mlexp.schedule.messages import Link, Save
from pytest_mlexp.scores.series import ScoreTable, Series
from pytest_mlexp.spec.estimators.components import is_frozen
from pytest_mlexp.spec.experiments import Experiment, SplitDataset

AskBase = Callable[[object, Link], Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseResolver(Resolver):
    """Has the base's process make the predictions, and scores them by today's metrics."""

    ask_base: AskBase
    # See Planned.number. By the keys of an experiment and its design.
    numbers: dict[tuple[str, str], int] = field(default_factory=dict)

    def resolve(
        self, experiments: Sequence[Experiment], request: FoldRequest, **options: Any
    ) -> Iterator[tuple[Experiment, list[Fold] | str]]:
        needed = [(each.record.part, each.methods) for each in request.scorers if each.methods]
        theirs = FoldRequest(
            repeats=request.repeats,
            keep_all=request.keep_all,
            timed=request.timed,
            timeout=request.timeout,
            scorers=tuple(each for each in request.scorers if not each.methods),
            predictions=tuple(dict.fromkeys([*request.predictions, *needed])),
        )
        _pickled(theirs, "A metric that needs the fitted model")
        numbers = [self.numbers[each.key, each.design.key] for each in experiments]
        with self.linked() as link:
            found = self.ask_base(Resolve(numbers, theirs, options.get("earlier")), link)
            for experiment, folds in zip(experiments, found, strict=True):
                link.send(Save(rescore(link, experiment, folds, request.scorers, False)))
        return zip(experiments, found, strict=True)


def base_series(
    models: Mapping[Series, GatedModel], base: str, ask_base: AskBase
) -> dict[Series, Series]:
    """Return, for each of today's series, the base's model on the same data and splits."""
    by_table: defaultdict[ScoreTable, list[Series]] = defaultdict(list)
    for one in models:
        by_table[one.table].append(one)
    found: dict[Series, Series] = {}
    for table, series in by_table.items():
        refitter = cast(LiveRefitter, table.refitter_for("data to fit the base on"))
        today = [refitter.experiment(one) for one in series]
        resolver = BaseResolver(**vars(refitter.resolver), ask_base=ask_base)
        sendable = {each.data: _sendable(each.data) for each in today if each.data}
        message = PlanOn(
            replace(resolver.settings, dask=None, workers=1, debug_fold=None),
            [
                (models[one], f"{one.label}@{base}", one.experiment.seed, one.design)
                for one in series
            ],
            _pickled([each.data and sendable[each.data] for each in today], "The data"),
        )
        stand_ins = []
        for experiment, planned in zip(today, ask_base(message, resolver.link), strict=True):
            resolver.numbers[planned.record.key, experiment.design.key] = planned.number
            stand_ins.append(_stand_in(experiment, planned))
        found.update(zip(series, refitter.like(resolver).run(stand_ins), strict=True))
    return found


def _sendable(data: SplitDataset) -> SplitDataset:
    """Return the rows and splits without their source, which may be today's code."""
    named = Dataset([], [], name=data.dataset.name)
    kept = Loaded(data.problem().table, None)
    return replace(data, dataset=named, cv=None, kept=kept, loaded=None)


def _stand_in(today: Experiment, planned: Planned) -> Experiment:
    """Return the base's experiment, as far as it is needed to read its predictions."""
    is_same = planned.record.algorithm_key == today.record.algorithm_key
    if planned.borrowed and is_same and is_frozen(today.algorithm.estimator):
        raise UsageError(
            f"The base's test loads today's {planned.borrowed}, which git does not hold, so the "
            "fitted model would be compared with itself. Commit that file, or give score() the old "
            "model and the new one, and compare them."
        )
    algorithm = copy.copy(today.algorithm)
    algorithm.estimator, algorithm.parameters = None, planned.parameters
    return replace(today, record=planned.record, algorithm=algorithm)


def _pickled(value: object, what: str) -> bytes:
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(
            f"{what} cannot be sent to the base's process: {error}. Define its functions and "
            "classes at the top level of a module."
        ) from None
