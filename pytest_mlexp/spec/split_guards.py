"""Guards against splits whose training part knows too much of their test part."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.data.guards.dates import Dates, find_dates
from pytest_mlexp.data.guards.leaks import Leak, way_out
from pytest_mlexp.errors import UsageError
from pytest_mlexp.spec.problem import Problem

Indices = NDArray[np.intp]


class SplitGuard:
    """Is shown each split of a design, and then judges them together."""

    def __init__(self, problem: Problem, allow: frozenset[Leak]) -> None:
        self._problem = problem
        self._allow = allow
        self._dates = find_dates(problem.table)
        self._count = 0
        self.ordered = True  # whether each test part comes after its training part in the table
        self.cuts_groups = False
        self._backward: set[Dates] = set()  # by which a training row is later than a test row
        self._interleaved: set[Dates] = set()  # by which one lies between two test rows

    def observe(self, train: Indices, test: Indices) -> None:
        self._count += 1
        self.ordered = self.ordered and bool(train.max() < test.min())
        groups = self._problem.group_codes
        if groups is not None and not self.cuts_groups:
            self.cuts_groups = bool(np.isin(groups[test], groups[train]).any())
        for dates in self._dates:
            if dates not in self._interleaved:
                self._compare(dates, dates.values[train], dates.values[test])

    def _compare(self, dates: Dates, train: NDArray[Any], test: NDArray[Any]) -> None:
        later = train[train > np.fmin.reduce(test)]
        if len(later):
            self._backward.add(dates)
        if (later < np.fmax.reduce(test)).any():
            self._interleaved.add(dates)

    def judge(self) -> None:
        # Splits in time may test on the later rows of a known group, as forecasts do.
        in_time = self.ordered and self._count > 1
        forward = self.ordered and len(self._backward) < len(self._dates)
        if self.cuts_groups and not (in_time or forward or "split_groups" in self._allow):
            raise UsageError(
                "cv puts rows of one group in both the training and the test part, which inflates "
                "scores. Leave cv out, or give a number of folds or a splitter such as GroupKFold "
                f"or GroupShuffleSplit. {way_out('split_groups')}"
            )
        if "shuffled_dates" not in self._allow:
            self._judge_dates(in_time)

    def _judge_dates(self, in_time: bool) -> None:
        whole_groups = self._problem.group_codes is not None and not self.cuts_groups
        if whole_groups and not in_time:
            return  # the test is on new groups, not on later rows
        offending = self._backward if self.ordered else self._interleaved
        if not offending:
            return
        y = self._problem.y
        timelines = [dates for dates in self._dates if in_time or dates.are_timeline(y)]
        if not timelines or not offending.issuperset(timelines):
            return
        where = timelines[0].where
        if self.ordered:
            problem = (
                f"cv takes the rows to be in order of time, but by the dates in {where} it would "
                "train on rows that are later than its test rows. Sort the rows, oldest first."
            )
        else:
            problem = (
                f"The rows are dated by {where}, and cv would train on rows from between its test "
                "rows, which inflates scores. Sort the rows by date and give cv=TimeSeriesSplit()."
            )
        raise UsageError(f"{problem} {way_out('shuffled_dates')}")
