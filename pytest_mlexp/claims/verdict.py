"""The answer to a claim."""

from __future__ import annotations

import math
from typing import Any

from pytest_mlexp.claims.text.html import claim_html
from pytest_mlexp.errors import Inconclusive
from pytest_mlexp.records import Claim, Status


class Verdict:
    """True if the claim holds and false if it is refuted; `str()` gives the evidence.

    Testing the truth of an inconclusive verdict raises `Inconclusive`, so that neither
    `assert verdict` nor `assert not verdict` can pass for lack of evidence.

    Attributes
    ----------
    status : {"holds", "refuted", "inconclusive", "recorded", "skipped"}
        The answer. Reading it never raises. The last two are true, and belong to a gate that
        wrote its baseline, or that is new since its base.
    estimate : float or None
        The difference a - b, or the value that was bounded, in the metric's own units.
    interval : tuple of (float, float)
        The estimate's interval, of level 1 - 2 * alpha.
    p_value : float or None
        One-sided, and small when the claim holds.
    test : str
        The statistical test that decided.
    crossing : float, str or None
        For `Results.overtakes`, where the mean curves last cross.
    record : Claim
        All of this, and the table, as plain data.

    Examples
    --------
    >>> verdict = results["forest"].beats(results["tree"])  # doctest: +SKIP
    >>> verdict.status  # doctest: +SKIP
    'holds'
    """

    def __init__(self, record: Claim) -> None:
        self._record = record
        self._looked_at = False

    @property
    def record(self) -> Claim:
        """The verdict as plain data. Reading it does not count as looking at the verdict."""
        return self._record

    def _look(self) -> Claim:
        self._looked_at = True
        return self._record

    @property
    def status(self) -> Status:
        """One of "holds", "refuted" and "inconclusive"; for a gate, "recorded" or "skipped" too."""
        return self._look().status

    @property
    def estimate(self) -> float | None:
        """The difference a - b, or the value that was bounded, in the metric's own units."""
        return self._look().estimate

    @property
    def interval(self) -> tuple[float, float]:
        """The estimate's interval, of level 1 - 2 * alpha. An unknown end is infinite."""
        low, high = self._look().low, self._record.high
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def p_value(self) -> float | None:
        """The one-sided p-value, small when the claim holds. Bayesian tests have none."""
        return self._look().p_value

    @property
    def test(self) -> str:
        """The statistical test that decided."""
        return self._record.method

    @property
    def crossing(self) -> float | str | None:
        """For `overtakes`, the level at which the mean curves last cross, if they do."""
        return self._record.details.get("crossing")

    def __bool__(self) -> bool:
        __tracebackhide__ = True
        if self.status == "inconclusive":
            raise Inconclusive(self._record.text)
        return self.status != "refuted"

    def __str__(self) -> str:
        return self._record.text

    def __repr__(self) -> str:
        return f"<{self._record.status.upper()}: {self._record.claim}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Show the evidence in a terminal's IPython."""
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return claim_html(self._record)


def was_looked_at(verdict: Verdict) -> bool:
    """Say whether its truth, status or numbers were read. If not, an `assert` was forgotten."""
    return verdict._looked_at
