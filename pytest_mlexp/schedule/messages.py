"""What tests, helpers and the coordinator say to each other. It holds no objects of users."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from pytest_mlexp.fit.work import FoldGroup, FoldResult
from pytest_mlexp.records import ExperimentRecord, Fold, Record, Split

# The number of the one message that is no reply: every test is done, so helpers may go.
RELEASED = -1


class Placement(Enum):
    """Where a job's folds may be fitted. Only ANYWHERE can be served by another test's fit."""

    ANYWHERE = auto()
    OWN_WORKERS = auto()  # the test's process, or the workers that it was given; no xdist helper
    HERE = auto()  # the test's process alone


class Batch(NamedTuple):
    """Folds of one job, which are leased to a process until it releases them."""

    number: int
    job: str
    groups: list[FoldGroup]
    parcels: tuple[str, ...]
    isolate: bool  # a process died fitting this experiment
    placement: Placement


class Subscribe(NamedTuple):
    """Start hearing of these experiments' folds. The reply is `Known`."""

    experiments: Sequence[ExperimentRecord]


class Known(NamedTuple):
    folds: list[Fold]
    predecessors: Mapping[str, ExperimentRecord]  # earlier versions of those that have no folds
    differing: frozenset[str]  # experiments that did not reproduce in this run
    crashers: frozenset[str]  # those that have killed a process


class Submit(NamedTuple):
    """Ask for folds of a job. The job itself, with its users' objects, stays with the test."""

    name: str
    experiments: tuple[str, ...]
    families: tuple[int, ...]  # experiments with one number are read from one fit
    splits: tuple[Split, ...]
    groups: list[FoldGroup]
    rows: int  # a guess at the cost, until it has been measured
    placement: Placement


class Take(NamedTuple):
    """Ask for a batch of one's own groups. The reply is `Turn`."""

    wait: bool = True
    has_workers: bool = False


class Turn(NamedTuple):
    outcomes: list[FoldResult]  # from other processes, without their predictions
    batch: Batch | None
    done: bool
    last: bool  # the batch holds all that is still wanted
    to_pack: tuple[str, ...] = ()  # jobs that helpers could fit; send `Packed`, and ask again


class Packed(NamedTuple):
    parcels: Mapping[str, tuple[str, ...]]  # by job; none if it cannot travel


class Deliver(NamedTuple):
    batch: int
    outcomes: list[FoldResult]
    relayed: bool = False  # fitted elsewhere, so the sender hears of them as it would of a helper's


class Release(NamedTuple):
    """Finish a batch. What was not delivered is queued again."""

    batch: int
    seconds: float
    declined: bool = False  # only the test's own process can fit the rest of this job
    crashed: bool = False  # the process died, and no fold has been blamed for it
    abandoned: bool = False  # no more of this job is wanted


class Drop(NamedTuple):
    """Take back an experiment's groups."""

    experiment: str


class Withdraw(NamedTuple):
    """Stop hearing of folds, and take back whatever was submitted."""


class Help(NamedTuple):
    """Say that one has no tests left. The reply is a `Batch`, as soon as there is one."""


class Leave(NamedTuple):
    """Say that a process has gone, and will send nothing more."""

    died: bool = False


class Save(NamedTuple):
    """Write records, and tell the run's summary what was reused, or why it was not."""

    records: Sequence[Record]
    reused: Sequence[tuple[str, str, list[str]]] = ()  # experiment, inputs and split keys
    reasons: Sequence[tuple[str, str]] = ()  # an experiment, and why it is fitted again


class Note(NamedTuple):
    """Something that the summary should say."""

    text: str


class Call(NamedTuple):
    """Call one of the services that the coordinator was given, and reply with its result."""

    service: str
    arguments: tuple[Any, ...]


class Link(Protocol):
    """A process's connection to the coordinator."""

    def send(self, message: Any) -> None: ...

    def hold(self, message: Any) -> None:
        """Let a message travel with the next one, which must follow at once."""

    def ask(self, message: Any) -> Any:
        """Send a message and wait for the reply. A reply that is an error is raised."""
