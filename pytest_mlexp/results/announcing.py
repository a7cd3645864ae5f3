"""Making a judged claim known: to the running test, or else to the Lab that made the results."""

from __future__ import annotations

from dataclasses import replace

from pytest_mlexp.claims.context import running_test
from pytest_mlexp.claims.text.wording import JudgedClaim, as_record
from pytest_mlexp.claims.verdict import Verdict
from pytest_mlexp.records import WORST_FIRST, Claim


def announce(*outcomes: JudgedClaim | Claim) -> Verdict:
    """Record each outcome, and return one verdict: the worst of them, with the text of all."""
    records = [_record(outcome) for outcome in outcomes]
    worst = min(records, key=lambda record: WORST_FIRST.index(record.status))
    verdict = Verdict(replace(worst, text="\n".join(record.text for record in records)))
    if test := running_test():
        test.verdicts.append(verdict)
    return verdict


def _record(outcome: JudgedClaim | Claim) -> Claim:
    test = running_test()
    if isinstance(outcome, Claim):  # only a test has claims that were not judged
        assert test is not None
        test.record(outcome)
        return outcome
    record = as_record(outcome, *((test.node_id, test.rerun_command()) if test else ()))
    if test:
        test.record(record)
    elif refitter := outcome.arms[0].series[0].table.refitter:
        refitter.record(record)
    return record
