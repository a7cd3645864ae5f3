"""What today's process and the base's say to each other. None of it holds the base's objects."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from pytest_mlexp.plugin.base.checkout import Checkout
from pytest_mlexp.records import POINT, Design, ExperimentRecord, Level
from pytest_mlexp.spec.settings import Settings

if TYPE_CHECKING:
    from pytest_mlexp.reuse.request import FoldRequest
    from pytest_mlexp.reuse.resolve import ReadBy
    from pytest_mlexp.scores.series import Series


class ItemName(NamedTuple):
    module: str  # its path from the rootdir
    name: str  # with its class and its parameters' ids

    def __str__(self) -> str:
        return f"{self.module}::{self.name}"


class GatedModel(NamedTuple):
    """The names of one series that a gate covers."""

    algorithm: str
    levels: str  # of the factors, or a sweep's point
    dataset: str

    @classmethod
    def of(cls, series: Series) -> GatedModel:
        record = series.experiment
        factors = {POINT: series.unit.point} if series.in_sweep else series.crossed_factors
        levels = ", ".join(f"{name}={level}" for name, level in sorted(factors.items()))
        return cls(record.algorithm, levels, record.dataset)

    def __str__(self) -> str:
        name = f"{self.algorithm} ({self.levels})" if self.levels else self.algorithm
        return f"{name} on {self.dataset}" if self.dataset else name


class StartBase(NamedTuple):
    """The first message. The reply is `Collected`."""

    checkout: Checkout
    root: Path  # the base's rootdir
    path: list[str]  # today's import path
    arguments: list[str]
    options: list[list[str]]  # the project's own, as typed; the base may not have them all
    settings: Settings


class Collected(NamedTuple):
    fixtures: Mapping[ItemName, frozenset[str]]  # of each experiment
    errors: Mapping[str, str]  # by module


class RunTest(NamedTuple):
    """Run a test up to its first gate. The reply is `AtGate` or `RunEnded`."""

    test: ItemName


class PassGate(NamedTuple):
    """Go on to the next gate, or else end the test. The reply is `AtGate` or `RunEnded`."""

    to_next: bool


class AtGate(NamedTuple):
    models: Mapping[GatedModel, str]  # each with its algorithm's key
    fixture: str | None  # the shared fixture that has the gate, if one has


class RunEnded(NamedTuple):
    failure: str
    skipped: str


class PlanOn(NamedTuple):
    """Plan this gate's models on today's data. The reply has a `Planned` for each."""

    settings: Settings
    wanted: list[tuple[GatedModel, str, int, Design]]  # with its new name, seed and splits
    data: bytes  # a pickled list, with a SplitDataset for each, or None for trials


class Planned(NamedTuple):
    number: int
    record: ExperimentRecord
    parameters: Mapping[str, Level]
    borrowed: str | None  # a model file that its test read, though the base does not hold it


class Resolve(NamedTuple):
    """Ask for folds of planned experiments. The reply has a list of folds for each."""

    numbers: list[int]
    request: FoldRequest
    earlier: ReadBy | None


class Relay(NamedTuple):
    """A message from the base's process for the coordinator, sent before the reply."""

    message: Any
    is_question: bool


class Refusal(NamedTuple):
    """The reply if anything goes wrong."""

    text: str


class Pipe:
    """One end of the connection. Each message is a pickle, which is only read once it is whole."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self.lock = threading.RLock()

    def send(self, message: object) -> None:
        pickle.dump(pickle.dumps(message), self._outgoing)
        self._outgoing.flush()

    def receive(self) -> Any:
        return pickle.loads(pickle.load(self._incoming))
