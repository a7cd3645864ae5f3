"""Results slice by slice, and the claims that can be made of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, Generic, NoReturn, Protocol, TypeVar

import pandas as pd

from pytest_mlexp.claims import comparisons
from pytest_mlexp.claims.context import running_test
from pytest_mlexp.claims.gate import gate
from pytest_mlexp.claims.question import Options
from pytest_mlexp.claims.slices.judging import differ_by_at_most, on_every_slice
from pytest_mlexp.claims.text.html import MAX_ROWS, NO_MATHS
from pytest_mlexp.claims.text.wording import JudgedClaim
from pytest_mlexp.claims.verdict import Verdict
from pytest_mlexp.errors import UsageError
from pytest_mlexp.results.announcing import announce
from pytest_mlexp.scores.pairing import require_selected, varying
from pytest_mlexp.scores.reading import read_scores
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.sliced import ArmPredictions, problem_of
from pytest_mlexp.scores.slicing import Slicing


class _Whole(Protocol):
    _selection: Selection

    def _rival(self, other: object) -> Any: ...


# Results imports this module, so it is named here by a type variable.
_Results = TypeVar("_Results", bound=_Whole)


class Slices(Generic[_Results]):
    """Results slice by slice, as `Results.by` gives them. They come from stored predictions.

    A claim must hold on every slice of every dataset. With ``strict=False`` it must hold on all
    rows together and be refuted on no slice. Slices of under 30 rows are judged together.

    Examples
    --------
    >>> results.by("region").table()  # doctest: +SKIP
    >>> assert results["new"].by("region").no_worse_than(results["old"], 0.05)  # doctest: +SKIP
    """

    def __init__(self, results: _Results, slicing: Slicing) -> None:
        self._results, self._slicing = results, slicing
        self._selection = results._selection.complete()
        for one in self._selection.working:
            slicing.find(problem_of(one), str(one.unit))

    def __getitem__(self, algorithms: str | Sequence[str]) -> Slices[_Results]:
        """Select an algorithm, or a list of them, by name."""
        return Slices(self._results[algorithms], self._slicing)  # type: ignore[index]

    def table(self, metric: str | None = None) -> pd.DataFrame:
        """Return the mean scores on each slice.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.

        Returns
        -------
        pandas.DataFrame
            A row a slice, with its number of test `rows`, and a column an algorithm. The datasets
            and factors that vary join the index. An undefined score is NaN.
        """
        series, spec = self._selection.working, self._selection.metric(metric)
        mixed = varying(series)
        require_selected(series, free=mixed)
        read_scores(series, spec)  # at once, so that any folds left for later are fitted together
        datasets = ["dataset"] * (len({one.unit for one in series}) > 1)
        names = [*datasets, *(name for name in mixed if name != "algorithm")]
        sizes: dict[tuple[Any, ...], int] = {}
        scores: dict[str, dict[tuple[Any, ...], float]] = {}
        for one in series:
            arm = ArmPredictions.read(one, spec)
            slices = arm.cut(self._slicing)
            levels = {**one.experiment.factors, "dataset": str(one.unit)}
            keys = [(*map(levels.get, names), name) for name in slices.names]
            sizes.update(zip(keys, slices.sizes, strict=True))
            own = scores.setdefault(one.experiment.algorithm, {})
            own.update(zip(keys, arm.score(slices).mean(axis=0), strict=True))
        index = pd.MultiIndex.from_tuples(list(sizes), names=[*names, "slice"])
        table = pd.DataFrame(
            {algorithm: [own.get(key) for key in sizes] for algorithm, own in scores.items()},
            index=index if names else index.get_level_values(0),
            dtype=float,
        )
        table.insert(0, "rows", list(sizes.values()), allow_duplicates=True)
        return table

    def beats(
        self,
        other: _Results | Slices[_Results] | Sequence[_Results] | float,
        by: float = 0,
        *,
        strict: bool = True,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
    ) -> Verdict:
        """Claim to be better than each algorithm in `other`, on every slice.

        Parameters
        ----------
        other : Results, sequence of Results, or float
            Scored on the same splits. They are sliced as these are.
        by : float, default=0
            The lead to exceed, in the metric's units.
        strict : bool, default=True
            With False, the claim must hold on all rows together and be refuted on no slice. A
            pass is then marked as weak, and says how large a drop it could have missed.
        relative : bool, default=False
            Whether the margin is a share of the other arm's score on each slice.
        metric : str, optional
            By default the first that was asked for.
        alpha : float, default=0.05
            The one-sided error rate, of the whole claim.

        Returns
        -------
        Verdict
            Assert it.
        """
        others = other if isinstance(other, list | tuple) else [other]
        rivals, options = list(map(self._rival, others)), _options(metric, alpha, relative)
        return self._claim(comparisons.beats(self._selection, rivals, by, options), strict)

    def no_worse_than(
        self,
        other: _Results | Slices[_Results] | float,
        margin: float,
        *,
        strict: bool = True,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
    ) -> Verdict:
        """Claim not to be worse by more than a margin, on any slice.

        Parameters
        ----------
        other : Results or float
            One algorithm, scored on the same splits, or a number.
        margin : float
            The largest loss to accept, in the metric's units.
        strict, relative, metric, alpha
            As in `beats`.

        Returns
        -------
        Verdict
            Assert it.
        """
        rival, options = self._rival(other), _options(metric, alpha, relative)
        whole = comparisons.no_worse_than(self._selection, rival, margin, options)
        return self._claim(whole, strict)

    def at_least(
        self, bound: float, *, strict: bool = True, metric: str | None = None, alpha: float = 0.05
    ) -> Verdict:
        """Claim a floor for the score on every slice.

        Parameters
        ----------
        bound : float
            In the metric's own units, whichever direction is better.
        strict, metric, alpha
            As in `beats`.

        Returns
        -------
        Verdict
            Assert it.
        """
        whole = comparisons.bounded(self._selection, bound, +1, _options(metric, alpha))
        return self._claim(whole, strict)

    def at_most(
        self, bound: float, *, strict: bool = True, metric: str | None = None, alpha: float = 0.05
    ) -> Verdict:
        """Claim a ceiling for the score on every slice.

        Parameters
        ----------
        bound : float
            In the metric's own units, whichever direction is better.
        strict, metric, alpha
            As in `beats`.

        Returns
        -------
        Verdict
            Assert it.
        """
        whole = comparisons.bounded(self._selection, bound, -1, _options(metric, alpha))
        return self._claim(whole, strict)

    def no_regression(
        self,
        margin: float | Mapping[str, float],
        *,
        strict: bool = True,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
    ) -> Verdict:
        """Claim that no slice has got worse since the base by more than a margin.

        It needs ``--mlexp-base REF``, because a baseline file holds no predictions.

        Parameters
        ----------
        margin : float, or mapping of metrics to floats
            The largest drop to accept, in the metric's units. A mapping gates several metrics.
        strict, relative, metric, alpha
            As in `beats`.

        Returns
        -------
        Verdict
            Assert it.
        """
        test = running_test()
        if test is None or not test.gating.in_revisions:
            raise UsageError(
                "no_regression() on slices needs the earlier model's predictions, and a baseline "
                "file has none. Run pytest with --mlexp-base REF, such as origin/main or HEAD."
            )
        options = _options(metric, alpha, relative)
        outcomes = [
            on_every_slice(whole, self._slicing, strict=strict, is_gate=True)
            if isinstance(whole, JudgedClaim)
            else whole
            for whole in gate.no_regression(self._selection, margin, False, options, test)
        ]
        return announce(*outcomes)

    def differ_by_at_most(
        self, gap: float, *, metric: str | None = None, alpha: float = 0.05
    ) -> Verdict:
        """Claim that no two slices differ by more than a gap.

        Parameters
        ----------
        gap : float
            In the metric's units.
        metric, alpha
            As in `beats`.

        Returns
        -------
        Verdict
            Assert it.

        Examples
        --------
        >>> assert results.by("sex").differ_by_at_most(0.05, metric="recall")  # doctest: +SKIP
        """
        options = _options(metric, alpha)
        return announce(differ_by_at_most(self._selection, self._slicing, gap, options))

    def _rival(self, other: object) -> Any:
        if isinstance(other, Slices):
            if str(other._slicing) != str(self._slicing):
                raise UsageError(
                    f"Slices of {self._slicing} cannot be compared with slices of "
                    f"{other._slicing}. Leave by() out of the other side: it is sliced alike."
                )
            other = other._results
        return self._results._rival(other)

    def _claim(self, whole: JudgedClaim, strict: bool) -> Verdict:
        return announce(on_every_slice(whole, self._slicing, strict=strict))

    def _repr_html_(self) -> str:
        table = self.table().to_html(max_rows=MAX_ROWS, float_format="{:.4g}".format)
        title = f"Mean {self._selection.metric().name} by {self._slicing}"
        return f"<div {NO_MATHS}><p><b>{escape(title)}</b></p>{table}</div>"

    def __bool__(self) -> NoReturn:
        raise UsageError("Slices are neither true nor false. Assert a claim, such as at_least().")

    def __repr__(self) -> str:
        return f"{repr(self._results)[:-1]}; by {self._slicing}>"


def _options(metric: str | None, alpha: float, relative: bool = False) -> Options:
    # No rule is known for stopping early on slices.
    return Options(metric, alpha, None, "each", relative, stop_early=False)
