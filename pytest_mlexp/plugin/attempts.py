"""Recording a test's claims once, although pytest-rerunfailures may run it several times."""

from __future__ import annotations

import pytest

from pytest_mlexp.plugin import summary
from pytest_mlexp.records import FAILING, Claim
from pytest_mlexp.schedule.messages import Link, Note, Save


class Attempts:
    """Passes one test's claims to the database and the JUnit file.

    Usually each goes at once. If the test may be retried, they wait until its last attempt ends.
    """

    def __init__(self, item: pytest.Item, link: Link) -> None:
        self.waiting: list[Claim] = []
        self._earlier: list[Claim] = []
        self._item = item
        self._link = link

    def begin(self) -> None:
        """Set aside the claims of the attempt before this one."""
        stale = [summary.junit_property(claim) for claim in self.waiting]
        properties = self._item.user_properties
        properties[:] = [each for each in properties if each not in stale]
        self._earlier += self.waiting
        self.waiting = []

    def record(self, claim: Claim) -> None:
        self.waiting.append(claim)
        if not hasattr(self._item, "execution_count"):  # pytest-rerunfailures counts attempts there
            self.save()
        if summary.junit_family(self._item.config) != "xunit2":
            self._item.user_properties.append(summary.junit_property(claim))

    def save(self, first: int = 0) -> None:
        """Store the waiting claims, from this position on."""
        if claims := self.waiting[first:]:
            del self.waiting[first:]
            self._link.send(Save(claims))

    def finish(self) -> None:
        """Store the last attempt, and say so if it replaces a claim that did not hold."""
        last = {(claim.claim, claim.status) for claim in self.waiting}
        self.save()
        for claim in self._earlier:
            if claim.status in FAILING and (claim.claim, claim.status) not in last:
                self._link.send(Note(f"an earlier attempt at {claim.test}: {claim.headline}"))
