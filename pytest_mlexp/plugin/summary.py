"""The closing summary: the claims, why folds were refitted, and the counts. Also JUnit's part."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

import pytest

from pytest_mlexp.claims.gating import BEYOND_MARGIN
from pytest_mlexp.plugin import internals
from pytest_mlexp.records import FAILING, WORST_FIRST, Claim
from pytest_mlexp.schedule.recorder import Recorder
from pytest_mlexp.secrecy import mask
from pytest_mlexp.words import counted, printable

_MOST_ROWS = 40
_MOST_REASONS = 12
_COLOURS = dict.fromkeys(WORST_FIRST, "yellow") | {"refuted": "red", "holds": "green"}
_PAST = {"holds": "held"} | {status: status for status in WORST_FIRST[:-1]}
_count = partial(counted, grouping="")  # scripts read these lines


def write(
    terminal: pytest.TerminalReporter,
    recorder: Recorder,
    seed: int,
    lines: Sequence[str],
    errors: Sequence[str],
) -> None:
    terminal.section("mlexp")
    everything = terminal.verbosity > 0
    for claim in recorder.claims:
        if claim.status in FAILING:  # it is shown with its failure
            continue
        if everything:
            terminal.write_line(f"{claim.text}\n")
        elif claim.status == "skipped" or (claim.status == "recorded" and claim.estimate):
            terminal.write_line(printable(claim.headline), yellow=True)
    _write_claims(terminal, recorder.claims, everything)
    reasons = recorder.reasons.most_common(None if everything else _MOST_REASONS)
    for reason, folds in reasons:
        terminal.write_line(f"{reason}: {_count(folds, 'fold')}")
    if hidden := len(recorder.reasons) - len(reasons):
        terminal.write_line(f"... and {_count(hidden, 'more reason')} to refit; -v lists them")
    for note in recorder.take_notes():
        terminal.write_line(note, yellow=True)
    for line in lines:
        terminal.write_line(line)
    for error in dict.fromkeys(errors):
        terminal.write_line(f"ERROR: {mask(error)}", red=True)
    terminal.write_line(_counts(recorder, seed), bold=True)


def junit_family(config: pytest.Config) -> str | None:
    """Return the dialect of the JUnit file, or None if this run writes none."""
    return config.getini("junit_family") if config.getoption("xmlpath", None) else None


def junit_property(claim: Claim) -> tuple[str, str]:
    """Return a claim as a property. pytest escapes a property's value, but not its name."""
    return printable(f"mlexp: {claim.claim}"), claim.headline


def write_junit(config: pytest.Config, claims: Sequence[Claim]) -> None:
    """List the claims under <testsuite>, where xunit2 forbids properties under <testcase>."""
    for claim in claims if junit_family(config) == "xunit2" else ():
        name, value = junit_property(claim)
        internals.add_suite_property(config, printable(f"{name} [{claim.test}]"), value)


def _write_claims(
    terminal: pytest.TerminalReporter, claims: Sequence[Claim], everything: bool
) -> None:
    ordered = sorted(
        claims,
        key=lambda claim: (WORST_FIRST.index(claim.status), not claim.marks, claim.test or ""),
    )
    failing = sum(claim.status in FAILING or BEYOND_MARGIN in claim.marks for claim in claims)
    shown = ordered if everything else ordered[: max(failing, _MOST_ROWS)]
    rows = [("verdict", "estimate", "p", "claim"), *map(_row, shown)] if shown else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for claim, (status, estimate, p_value, text) in zip([None, *shown], rows, strict=False):
        terminal.write(status.ljust(widths[0]), **({_COLOURS[claim.status]: True} if claim else {}))
        terminal.write(f"  {estimate:>{widths[1]}}  {p_value:>{widths[2]}}  {text}\n")
    if len(shown) < len(claims):
        rest = "that hold" if ordered[len(shown)].status == "holds" else "that did not fail"
        terminal.write_line(f"... and {len(claims) - len(shown)} more {rest}; -v lists them")


def _row(claim: Claim) -> tuple[str, str, str, str]:
    marks = f" ({', '.join(claim.marks)})" if claim.marks else ""
    test = (claim.test or "").split("::", 1)[-1]
    return (
        claim.status + marks,
        "" if claim.estimate is None else f"{claim.estimate:.3g}",
        "" if claim.p_value is None or "identical" in claim.marks else f"{claim.p_value:.2g}",
        printable(f"{claim.claim}  [{test}]"),
    )


def _counts(recorder: Recorder, seed: int) -> str:
    fitted, reused = recorder.fitted, recorder.reused
    parts = [f"{fitted + reused} folds ({fitted} fitted, {reused} reused)"]
    if recorder.checked:
        parts.append(f"{recorder.checked} checked by a refit")
    if recorder.failed:
        parts.append(f"{_count(recorder.failed, 'fold')} in error")
    statuses: Counter[str] = Counter(claim.status for claim in recorder.claims)
    if statuses:
        tally = ", ".join(f"{statuses[s]} {word}" for s, word in _PAST.items() if statuses[s])
        parts.append(f"{_count(len(recorder.claims), 'claim')} ({tally})")
    return f"mlexp: {', '.join(parts)}, seed {seed}, run {recorder.run_id}"
