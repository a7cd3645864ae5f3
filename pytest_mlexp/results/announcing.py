"""Making a judged claim known: to the running test, or else to the Lab that made the results."""

from __future__ import annotations

from dataclasses import replace

from pytest_mlexp.claims.context import running_test
from pytest_mlexp.claims.slices.explanation import with_leads
from pytest_mlexp.claims.slices.judging import SlicedClaim
from pytest_mlexp.claims.slices.wording import sliced_record
from pytest_mlexp.claims.text.wording import JudgedClaim, as_record
from pytest_mlexp.claims.verdict import Verdict
from pytest_mlexp.records import WORST_FIRST, Claim


def announce(*outcomes: JudgedClaim | SlicedClaim | Claim) -> Verdict:
    """Record each outcome, and return one verdict: the worst of them, with the text of all."""
    records = [_record(outcome) for outcome in outcomes]
    worst = min(records, key=lambda record: WORST_FIRST.index(record.status))
    verdict = Verdict(replace(worst, text="\n".join(record.text for record in records)))
    if test := running_test():
        test.verdicts.append(verdict)
    return verdict


def _record(outcome: JudgedClaim | SlicedClaim | Claim) -> Claim:
    test = running_test()
    if isinstance(outcome, Claim):  # only a test has claims that were not judged
        assert test is not None
        test.record(outcome)
        return outcome
    origin = (test.node_id, test.rerun_command()) if test else ()
    judged = outcome.whole if isinstance(outcome, SlicedClaim) else outcome
    status = outcome.status if isinstance(outcome, SlicedClaim) else outcome.finding.status
    if status != "holds":
        judged = with_leads(judged)
    if isinstance(outcome, SlicedClaim):
        record = sliced_record(replace(outcome, whole=judged), *origin)
    else:
        record = as_record(judged, *origin)
    if test:
        test.record(record)
    elif refitter := judged.arms[0].series[0].table.refitter:
        refitter.record(record)
    return record
