"""The types of the arguments that users give. Importing this loads no scientific library."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from pytest_mlexp.data.forms import Features as Features
from pytest_mlexp.data.forms import Targets as Targets

if TYPE_CHECKING:
    from pytest_mlexp.spec.metrics import Metric, ScoringFunction


class Estimator(Protocol):
    """Anything with ``fit(X, y)`` and ``predict(X)``. It needs no base class."""

    def fit(self, X: Any, y: Any, /) -> object: ...

    def predict(self, X: Any, /) -> object: ...


class Model(Protocol):
    """Anything with ``predict(X)``, that is fitted already."""

    def predict(self, X: Any, /) -> object: ...


class Splitter(Protocol):
    """A cross-validator such as ``KFold(5)``, which yields (train, test) pairs of row positions."""

    # `str.split` takes two arguments at most, so a type checker refuses cv="ten".
    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[Any]: ...


Estimators: TypeAlias = Estimator | Mapping[str, Estimator]
# A pair is no `Sequence`, because each letter of a string would pass for one.
Splitting: TypeAlias = int | Splitter | Iterable[tuple[Any, Any] | list[Any]] | None
CrossValidation: TypeAlias = Splitting | Mapping[str, Splitting]
Metrics: TypeAlias = "str | Sequence[str] | Mapping[str, str | Metric | ScoringFunction]"
