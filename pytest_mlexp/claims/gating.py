"""What the regression gate needs of the running test. The plugin provides it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from pytest_mlexp.scores.series import Series

# Starts a fixture's name in a baseline file. No test's name has a space there.
FIXTURE = "fixture "
BEYOND_MARGIN = "beyond the margin"  # marks an update that accepts a drop


class Counterparts(NamedTuple):
    """The base's model for each of a gate's fitted series. Those that are new have none."""

    series: Mapping[Series, Series]
    notes: Sequence[str] = ()  # what was renamed, added or dropped, or why the gate is new


class BaseModels(Protocol):
    """The models of the git revision that --mlexp-base names, as one test sees them."""

    @property
    def name(self) -> str:
        """The revision, as it was given."""

    def counterparts(self, series: Sequence[Series]) -> Counterparts:
        """Return the base's models on these series' data and splits."""


@dataclass(kw_only=True, eq=False)
class Gating:
    """The gates of one test, or of one fixture that several tests share."""

    owner: str  # the test's id without its file, or the fixture's name
    module: str = ""  # the file beside which its baseline lies
    read_baseline: Callable[[], tuple[str, bytes | None]]  # the file's name, and its content if any
    is_gone: Callable[[str], bool] = lambda owner: False  # of the owners in that file
    update: bool = False
    base: BaseModels | None = None

    # JSON-safe entries, which the plugin writes to the baseline file if the owner passes.
    proposed: list[Mapping[str, Any]] = field(default_factory=list)
    # The experiment behind each entry's key, so that two cannot share one.
    gated: dict[Hashable, Hashable] = field(default_factory=dict)
    compared: set[Hashable] = field(default_factory=set)  # the keys of the entries that were read

    @property
    def in_revisions(self) -> bool:
        """Whether its gates compare with a git revision, and not with a baseline file."""
        return self.base is not None
