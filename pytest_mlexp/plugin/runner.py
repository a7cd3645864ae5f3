"""The plugin's part in a process that runs tests: the Lab, and each test's verdicts."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol

import pytest

from pytest_mlexp.errors import Inconclusive, MlexpError, UsageError
from pytest_mlexp.hashing import root_seed
from pytest_mlexp.plugin import commands, internals, parametrize, startup, summary
from pytest_mlexp.schedule.messages import Call, Link, Note, Store
from pytest_mlexp.scores.series import running_test
from pytest_mlexp.spec.settings import Settings

if TYPE_CHECKING:
    from pytest_mlexp.claims.verdict import Verdict
    from pytest_mlexp.lab import Lab
    from pytest_mlexp.records import Claim
    from pytest_mlexp.schedule.transport import Parcels

_PACKAGE = Path(__file__).parents[1]


class Session(Protocol):
    """What the only process, or an xdist worker, knows of the run."""

    settings: Settings

    @property
    def link(self) -> Link: ...

    @property
    def parcels(self) -> Parcels | None: ...

    def store(self) -> Any:
        """Return the results database, for reading."""


class RunningTest:
    """Hears of one test's verdicts and baseline entries."""

    def __init__(self, item: pytest.Item, session: Session, shaping: list[str]) -> None:
        self.test = item.nodeid
        self.update_baseline: bool = item.config.getoption("mlexp_update_baseline")
        self.has_siblings = hasattr(item, "callspec")
        self.verdicts: list[Verdict] = []
        self.checked = 0  # how many verdicts have had their chance to be looked at
        self.entries: list[Mapping[str, Any]] = []
        self.unsaved: list[Claim] = []  # the claims of an attempt that may not be the last
        self._replaced: list[Claim] = []  # those of earlier attempts
        self._item = item
        self._shaping = shaping
        self._session = session

    @cached_property
    def rerun(self) -> str:
        return commands.rerun_command(self._item, self._session.settings.seed, self._shaping)

    @property
    def names(self) -> Mapping[int, str]:
        return parametrize.algorithm_names(self._item)

    @property
    def module(self) -> str:
        return commands.relative(self._item.path, self._item.config.rootpath)

    def judged(self, verdict: Verdict) -> None:
        self.verdicts.append(verdict)
        self.unsaved.append(verdict.record)
        if not hasattr(
            self._item, "execution_count"
        ):  # set by pytest-rerunfailures, if it may retry
            self.save()
        if summary.junit_family(self._item.config) != "xunit2":
            self._item.user_properties.append(summary.junit_property(verdict.record))

    def save(self, first: int = 0) -> None:
        """Record the claims that are held back, from this position on."""
        if claims := self.unsaved[first:]:
            del self.unsaved[first:]
            self._session.link.send(Store(claims))

    def begin_attempt(self) -> None:
        """Forget an earlier attempt at this test: only the last one's claims are recorded."""
        self._replaced += self.unsaved
        stale = [summary.junit_property(claim) for claim in self.unsaved]
        properties = self._item.user_properties
        properties[:] = [each for each in properties if each not in stale]
        self.verdicts, self.unsaved, self.entries, self.checked = [], [], [], 0

    def finish(self) -> None:
        """Record the last attempt, and say so if it hides a claim that did not hold before."""
        last = {(claim.claim, claim.status) for claim in self.unsaved}
        self.save()
        for claim in self._replaced:
            if claim.status != "holds" and (claim.claim, claim.status) not in last:
                self._session.link.send(
                    Note(f"an earlier attempt at {self.test}: {claim.headline}")
                )

    def require_looked_at(self) -> None:
        if forgotten := [each for each in self.verdicts[self.checked :] if not each.looked_at]:
            pytest.fail(
                "This test made a claim and never looked at its verdict. Put `assert` before it.\n"
                + "\n".join(map(str, forgotten)),
                pytrace=False,
            )

    def read_baseline(self) -> tuple[str, bytes | None]:
        return self._session.link.ask(Call("read_baseline", (self.module,)))

    def propose_baseline(self, entries: Sequence[Mapping[str, Any]]) -> None:
        self.entries += entries


class Runner:
    """The hooks around each test. They provide the Lab, and fail a test that ignores a verdict."""

    def __init__(self, config: pytest.Config, session: Session) -> None:
        self._config = config
        self._session = session
        self._lab: Lab | None = None
        self._test: RunningTest | None = None
        self._shared: list[Verdict] = []  # made by fixtures that outlive one test
        self._process = os.getpid()
        token = root_seed.set(session.settings.seed)
        config.add_cleanup(lambda: root_seed.reset(token))

    @cached_property
    def _shaping(self) -> list[str]:
        return commands.shaping_arguments(self._config, self._session.settings)

    def lab(self) -> Lab:
        """Return the Lab that all of this process's tests share."""
        self._refuse_a_fork()
        if self._lab is None:
            session = self._session
            self._lab = _load_lab()._of_session(
                session.settings,
                session.link,
                self._config.rootpath,
                session.store,
                session.parcels,
                _CurrentTest(self._current),
            )
            self._config.add_cleanup(self._lab.close)
        return self._lab

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        # Before a time limit starts: one that ended the fixture would fail every later test.
        if parametrize.is_experiment(item):
            _load_lab()
        self._test = RunningTest(item, self._session, self._shaping)
        token = running_test.set(self._test)
        try:
            return (yield)
        finally:
            running_test.reset(token)
            self._test.finish()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        self._current().begin_attempt()
        outcome = yield  # first, so that a skipped test stays skipped
        if parametrize.is_experiment(item):
            self._refuse_a_fork()
        return outcome

    def _refuse_a_fork(self) -> None:
        if os.getpid() != self._process:
            raise UsageError(
                "This experiment runs in a forked copy of pytest, which cannot store its results. "
                "Drop --forked or the `forked` marker. To survive a crash, use -n or --mlexp-timeout."
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any]
    ) -> Generator[None, object, object]:
        test = self._test
        if test is None or fixturedef.scope == "function":
            return (yield)
        verdicts, unsaved = len(test.verdicts), len(test.unsaved)
        try:
            value = yield
            test.save(unsaved)  # another attempt at the test would not set this fixture up again
            return value
        finally:  # a later test may be the one to look at them
            self._shared += test.verdicts[verdicts:]
            del test.verdicts[verdicts:]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        test = self._current()
        try:
            outcome = yield
            test.require_looked_at()
        finally:
            test.checked = len(test.verdicts)
        if test.entries:  # only now: half of a test's entries would replace all of them
            self._session.link.ask(Call("propose_baseline", (test.module, test.entries)))
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(
        self, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        test = self._current()
        test.checked = len(test.verdicts)  # also where its setup failed
        outcome = yield
        # No failure: the test that looks at one may be deselected, or on another worker.
        for verdict in self._shared if nextitem is None else ():
            if not verdict.looked_at and verdict.record.status != "holds":
                self._session.link.send(Note(f"no test asserted: {verdict.record.headline}"))
        test.require_looked_at()
        return outcome

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if info := call.excinfo:
            error, whole = info.value, self._config.getoption("fulltrace", False)
            if isinstance(error, AssertionError) and not isinstance(error, Inconclusive):
                _explain(error, [*self._shared, *self._current().verdicts])
            elif isinstance(error, MlexpError | Warning) and not whole:
                _unlink_our_frames(info.tb)

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_makereport")
    def pytest_mask_report(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if parametrize.is_experiment(item):
            internals.mask_report(report)
        return report

    def _current(self) -> RunningTest:
        assert self._test is not None
        return self._test


class _CurrentTest:
    """Stands for whichever test is running, in threads that the test's context does not reach."""

    def __init__(self, find: Callable[[], RunningTest]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> Any:
        return getattr(self._find(), name)


@cache
def _load_lab() -> type[Lab]:
    with startup.lasting_imports():
        from pytest_mlexp.lab import Lab

    return Lab


def _unlink_our_frames(link: TracebackType) -> None:
    """Our errors are messages and not crashes, so our frames would only bury them."""
    while following := link.tb_next:
        if _PACKAGE in Path(following.tb_frame.f_code.co_filename).parents:
            link.tb_next = following.tb_next
        else:
            link = following


def _explain(failure: AssertionError, verdicts: list[Verdict]) -> None:
    """Attach the verdicts that an assertion failed on, since pytest shows only part of a repr."""
    text = str(failure)
    named = [verdict for verdict in verdicts if repr(verdict)[:30] in text]
    exact = [verdict for verdict in named if repr(verdict) in text]
    refuted = [verdict for verdict in verdicts if verdict.record.status != "holds"]
    for verdict in exact[-1:] or named[-1:] or refuted[-3:]:
        if str(verdict) not in "".join([text, *getattr(failure, "__notes__", ())]):
            failure.add_note(f"\n{verdict}")
