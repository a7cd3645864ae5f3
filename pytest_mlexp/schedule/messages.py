"""What tests, helpers and the board say to each other. Users' objects travel as opaque bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from pytest_mlexp.records import ExperimentRecord, Failure, Fold, Record, Split

# The number of the one message that is no reply: every test is done, so helpers may go.
RELEASED = -1


class Task(NamedTuple):
    """Some of a job's experiments on one of its splits, all by position."""

    split: int
    experiments: tuple[int, ...]


class Fitted(NamedTuple):
    fold: Fold
    call: str = ""  # that it was fitted for
    check: bool = False  # it was fitted only to be compared, as a spot check
    differs: bool = False  # from the fold that an earlier run stored
    disputed: bool = False  # it differs from the fold that this run stored
    unseen: str = ""  # why no other call can reuse it


Outcome = Fitted | Failure


class Offer(NamedTuple):
    """A job's tasks on the board."""

    job: str
    experiments: tuple[str, ...]
    families: tuple[int, ...]  # experiments with one number are read from one fit
    splits: tuple[Split, ...]
    tasks: list[Task]
    rows: int  # a guess at the cost, until it has been measured
    parcels: tuple[str, ...]  # what a helper needs; empty if only the poster can fit it
    exclusive: bool  # no other test's fit of the same fold will do
    alone: bool  # no other process could fit any of it


class Batch(NamedTuple):
    number: int
    job: str
    tasks: list[Task]
    parcels: tuple[str, ...]
    isolate: bool  # a process died fitting this experiment


class Watch(NamedTuple):
    """Start hearing of these experiments' folds. The reply is `Known`."""

    experiments: Sequence[ExperimentRecord]


class Known(NamedTuple):
    folds: list[Fold]
    predecessors: Mapping[str, ExperimentRecord]
    differing: frozenset[str]  # experiments that did not reproduce in this run


class Post(NamedTuple):
    offers: list[Offer]
    reasons: Mapping[str, str]  # why an experiment is fitted again


class Take(NamedTuple):
    """Ask for a batch of one's own tasks. The reply is `Turn`."""

    wait: bool = True


class Turn(NamedTuple):
    outcomes: list[Outcome]  # from other processes, without their predictions
    batch: Batch | None
    done: bool
    last: bool  # the batch holds all that is still wanted


class Deliver(NamedTuple):
    batch: int
    outcomes: list[Outcome]
    relayed: bool = False  # fitted elsewhere, so the sender hears of them as it would of a helper's


class Release(NamedTuple):
    """Finish a batch. What was not delivered goes back on the board."""

    batch: int
    seconds: float
    declined: bool = False  # only the poster can fit the rest of this job


class Drop(NamedTuple):
    """Take back an experiment's tasks."""

    experiment: str


class Withdraw(NamedTuple):
    """Stop watching, and take back whatever was posted."""


class Help(NamedTuple):
    """Say that one has no tests left. The reply is a `Batch`, as soon as there is one."""


class Leave(NamedTuple):
    died: bool = False


class Store(NamedTuple):
    records: Sequence[Record]
    reused: Sequence[tuple[str, str, list[str]]] = ()  # experiment, inputs and split keys


class Note(NamedTuple):
    """Something that the summary should say."""

    text: str


class Call(NamedTuple):
    """Call one of the services that the board was given, and reply with its result."""

    service: str
    arguments: tuple[Any, ...]


class Link(Protocol):
    """A process's connection to the board."""

    def send(self, message: Any) -> None: ...

    def hold(self, message: Any) -> None:
        """Let a message travel with the next one, which must follow at once."""

    def ask(self, message: Any) -> Any:
        """Send a message and wait for the reply. A reply that is an error is raised."""
