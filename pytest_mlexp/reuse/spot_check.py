"""The spot check, which finds changes that no key and no record of inputs can see.

A call that reuses folds of project code, or of an unfamiliar library, refits one of them and
compares the predictions. If they agree, it trusts the rest. If not, it fits them all again.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_mlexp.hashing import derive_seed, unique_key
from pytest_mlexp.records import Fold


@dataclass
class Trust:
    """The folds of one experiment that one call has fitted itself, or has spot-checked."""

    call: str = field(default_factory=unique_key)
    sources: dict[str, tuple[str, str]] = field(default_factory=dict)  # split: run and inputs
    wary: bool = False  # another call's fold differed, so no other will do

    def add(self, fold: Fold) -> None:
        self.sources[fold.split.key] = fold.run, fold.inputs

    def __contains__(self, fold: Fold) -> bool:
        return self.sources.get(fold.split.key) == (fold.run, fold.inputs)

    def choose_check(self, folds: Sequence[Fold], run: str) -> list[int]:
        """Return the position of one fold that is not trusted yet, if there is any."""
        reused = [position for position, fold in enumerate(folds) if fold not in self]
        # Another fold in each run, so that a change which spares one is still found.
        return [reused[derive_seed(0, run) % len(reused)]] if reused else []

    def vouch(self, checked: Fold, folds: Iterable[Fold], run: str) -> None:
        """Trust the folds that a spot check speaks for: those of this run, or of earlier ones."""
        for fold in folds:
            if (fold.run == run) == (checked.run == run):
                self.add(fold)
