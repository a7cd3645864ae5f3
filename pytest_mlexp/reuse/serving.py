"""Which stored folds serve a request."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field

from pytest_mlexp.fingerprint import unseen_causes
from pytest_mlexp.records import Fold, Split
from pytest_mlexp.reuse.request import FoldRequest
from pytest_mlexp.reuse.spot_check import Trust
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.settings import Settings


@dataclass(eq=False)
class KnownFolds:
    """The best fold that is known for each split of one experiment, while a request is resolved.

    An experiment's key covers its code and data. A fold's `inputs` cover the files and settings
    that its fit was seen to read, so one split can have several stored folds.
    """

    experiment: Experiment
    request: FoldRequest
    settings: Settings
    trust: Trust
    earlier: Set[str]  # the inputs of the folds that these results have used before
    inputs_hold: Callable[..., bool]
    by_split: dict[str, Fold] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)  # the inputs of folds that read other things
    changes: str = ""  # what differs from the closest earlier fit
    only_here: bool = False  # other processes' folds have proved to be of no use
    failure: str = ""

    @property
    def splits(self) -> Sequence[Split]:
        return self.experiment.design.first(self.request.repeats)

    def folds(self) -> list[Fold]:
        return [self.by_split[split.key] for split in self.splits]

    def missing(self) -> list[int]:
        """Return the positions of the splits that no fold serves."""
        folds = (self.by_split.get(split.key) for split in self.splits)
        return [position for position, fold in enumerate(folds) if not (fold and self.serves(fold))]

    def consider(self, stored: Fold) -> None:
        """Keep a fold if it read what this experiment reads, or did when it was evaluated."""
        if stored.inputs in self.earlier or (self.holds(stored.inputs) and self.is_as_before()):
            self.keep(stored._replace(scores=dict(stored.scores)))  # the store may share its own
        elif not unseen_causes(stored.inputs):
            self.outdated.add(stored.inputs)

    def holds(self, inputs: str) -> bool:
        """Say whether a fit would read now what it read then."""
        call = self.trust.call if unseen_causes(inputs) else ""
        # Whoever fits on a cluster means the programs and servers that the cluster has.
        return self.inputs_hold(inputs, call, anywhere=bool(self.settings.dask))

    def is_as_before(self) -> bool:
        return all(map(self.holds, self.earlier))

    def keep(self, fold: Fold) -> None:
        """Take a fold, unless a better one is known: first one that serves, then a trusted one."""
        old, trust = self.by_split.get(fold.split.key), self.trust
        if old is None or (self.serves(fold), fold in trust) >= (self.serves(old), old in trust):
            self.by_split[fold.split.key] = fold

    def serves(self, fold: Fold) -> bool:
        run = self.settings.run
        if self.trust.wary and fold not in self.trust:
            return False
        return (fold.run == run or not self.settings.fresh) and self.request.met_by(fold, run)
