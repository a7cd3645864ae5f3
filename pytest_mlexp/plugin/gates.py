"""The plugin's part in the regression gate, in a process that runs tests."""

from __future__ import annotations

import inspect
from collections.abc import Generator
from functools import cache, cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_mlexp.claims.gating import FIXTURE, Gating
from pytest_mlexp.plugin.base.checkout import Checkout
from pytest_mlexp.plugin.commands import module_of, name_of, relative
from pytest_mlexp.schedule.messages import Call, Link, Note
from pytest_mlexp.spec.settings import Settings

if TYPE_CHECKING:
    from collections.abc import Callable

    from pytest_mlexp.plugin.base.revision import Revision


class Gates:
    """Gives each test, and each fixture that tests share, what its gates compare with."""

    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        link: Callable[[], Link],
        checkout: Checkout | None,
    ) -> None:
        self._config, self._settings, self._link, self._checkout = config, settings, link, checkout
        self._update = config.getoption("mlexp_update_baseline")
        # A file does not change before the run ends.
        self._read = cache(lambda module: link().ask(Call("read_baseline", (module,))))
        # What each module and class holds, whether or not it was selected.
        self._members: dict[tuple[str, str], set[str]] = {}
        self._searched: set[str] = set()  # modules, for the entries of tests that are gone
        self._failed = False  # whether a subtest of the running test has

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @cached_property
    def _revision(self) -> Revision:
        from pytest_mlexp.plugin.base.revision import Revision

        assert self._checkout is not None
        revision = Revision(self._checkout, self._session, self._settings, self._link())
        self._config.add_cleanup(revision.close)
        return revision

    @pytest.hookimpl(wrapper=True, trylast=True)  # before --last-failed filters the report
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.passed and isinstance(collector, pytest.Module | pytest.Class):
            members = {node.name for node in report.result}
            self._members[module_of(collector), name_of(collector)] = members
        return report

    def _is_gone(self, module: str, name: str) -> bool:
        """Say whether a module is known to have no test of this name."""
        start, bracket, case = name.partition("[")
        *classes, function = start.split("::")
        parents = ["", *accumulate(classes, "{}::{}".format)]
        return not name.startswith(FIXTURE) and any(
            child not in self._members.get((module, parent), {child})
            for parent, child in zip(parents, [*classes, function + bracket + case], strict=True)
        )

    def of_test(self, item: pytest.Item) -> Gating:
        self._failed = False
        return self._gating(item, name_of(item), module_of(item), None)

    def of_fixture(
        self, item: pytest.Item, definition: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Gating:
        """Return a shared fixture's, which must not depend on the test that sets it up."""
        node, name = request.node, definition.argname
        case = f"[{request.param_index}]" if hasattr(request, "param") else ""  # type: ignore[attr-defined]
        if isinstance(node, pytest.Module | pytest.Class | pytest.Item):
            module, place = module_of(node), name_of(node)
        else:
            file = getattr(inspect.unwrap(definition.func), "__code__", None)
            path = Path(file.co_filename) if file else item.path
            module, place = relative(path, self._config.rootpath), ""
        owner = FIXTURE + "::".join(filter(None, [place, name + case]))
        return self._gating(item, owner, module, name)

    def _gating(self, item: pytest.Item, owner: str, module: str, fixture: str | None) -> Gating:
        def read() -> tuple[str, bytes | None]:
            found: tuple[str, bytes | None] = self._read(module)
            # Format 1 kept a fixture's entries beside its first test.
            if found[1] is None and not self._update and self._read(module_of(item))[1]:
                found = self._read(module_of(item))
            return found

        gating = Gating(
            owner=owner,
            module=module,
            read_baseline=read,
            is_gone=partial(self._is_gone, module),
            update=self._update,
        )
        if self._checkout:
            from pytest_mlexp.plugin.base.protocol import ItemName
            from pytest_mlexp.plugin.base.revision import BaseOfTest

            test = ItemName(module_of(item), name_of(item))
            is_gone = partial(self._is_gone, test.module)
            fixtures = getattr(item, "fixturenames", ())
            gating.base = BaseOfTest(self._revision, test, fixture, fixtures, is_gone)
        return gating

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._failed |= report.failed

    def conclude(self, gating: Gating) -> None:
        """Act on the gates of a test or fixture that has ended without an exception."""
        if self._failed:
            return
        if gating.proposed:  # only now, or half of them would replace all
            self._link().ask(Call("propose_baseline", (gating.module, gating.proposed)))
        if gating.compared:
            from pytest_mlexp.claims.gate.entries import require_all_compared

            require_all_compared(gating)
            self._note_orphans(gating)

    def _note_orphans(self, gating: Gating) -> None:
        """Say once which gates a module has lost, as when a dataset leaves the marker's list."""
        from pytest_mlexp.claims.gate.entries import Entries
        from pytest_mlexp.scores.pairing import listing

        if gating.module not in self._searched:
            self._searched.add(gating.module)
            entries = Entries(gating)
            if orphans := entries.orphans():
                advice = "update the baseline if they were renamed, or else delete their lines"
                text = f"{entries.file} has tests that no longer exist: {listing(orphans)}"
                self._link().send(Note(f"{text}; {advice}"))

    def pytest_runtest_logfinish(self) -> None:
        if "_revision" in vars(self):
            self._revision.leave()
