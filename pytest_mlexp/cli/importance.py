"""Which factors mattered in each of a run's evaluations."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from pytest_mlexp.cli.output import say, section
from pytest_mlexp.errors import UsageError
from pytest_mlexp.store import Store
from pytest_mlexp.words import counted

if TYPE_CHECKING:
    from pytest_mlexp.results.results import Results

_MOST_REFUSALS = 5


def importance(store: Store, options: Namespace) -> None:
    from pytest_mlexp.results.stored import stored_results  # brings in NumPy and pandas

    evaluations = stored_results(store, options.run, test=options.test)
    if not evaluations:
        raise UsageError("No such test used scores. `mlexp runs` shows which runs have any.")
    # One experiment alone has nothing to rank, which is worth saying only if there is no other.
    evaluations = [one for one in evaluations if _size(one.results) > 1] or evaluations
    refusals = []
    for test, call, results in evaluations:
        title = f"{test} ({call})" if test else call
        try:
            _explain(title, results, options)
        except UsageError as error:
            refusals.append(f"  {title}: {error}")
    lines = [f"Cannot explain {counted(len(refusals), 'evaluation')}:", *refusals[:_MOST_REFUSALS]]
    if len(refusals) == len(evaluations):
        raise UsageError("\n".join(lines))
    if refusals:
        say("", *lines)


def _size(results: Results) -> int:
    return len(results.series) + len(results.failed)


def _explain(title: str, results: Results, options: Namespace) -> None:
    title += f", {results.metric(options.metric).name}"
    if count := len(results.failed):
        failed = f"{count} of {_size(results)} points failed"
        if not options.without_failed:
            raise UsageError(
                f"{failed}, and leaving them out could bias the answer. `mlexp show` lists them, "
                "and --without-failed goes on without them."
            )
        title += f"; {failed} and are left out"
    frame = results.without_failed().importance(options.metric, interactions=options.interactions)
    section(title, ["factor", *frame.columns], list(frame.round(3).itertuples()))
