"""The plugin's part in a process that runs tests: the Lab, and each test's verdicts."""

from __future__ import annotations

import gc
import os
from collections.abc import Generator
from functools import cache, cached_property, partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol

import pytest

from pytest_mlexp.claims.context import Deferred, TestContext, running_test
from pytest_mlexp.claims.verdict import Verdict, was_looked_at
from pytest_mlexp.errors import Inconclusive, MlexpError, UsageError
from pytest_mlexp.hashing import root_seed
from pytest_mlexp.plugin import commands, internals, parametrize, startup
from pytest_mlexp.plugin.attempts import Attempts
from pytest_mlexp.plugin.base.checkout import Checkout
from pytest_mlexp.plugin.gates import Gates
from pytest_mlexp.plugin.siblings import Siblings
from pytest_mlexp.records import FAILING
from pytest_mlexp.schedule.messages import Link, Note
from pytest_mlexp.spec.settings import Settings

if TYPE_CHECKING:
    from pytest_mlexp.lab import Lab
    from pytest_mlexp.schedule.transport import Transport

_PACKAGE = Path(__file__).parents[1]


class Role(Protocol):
    """What the only process, or an xdist worker, knows of the run."""

    settings: Settings
    checkout: Checkout | None  # the files of --mlexp-base

    @property
    def link(self) -> Link: ...

    @property
    def transport(self) -> Transport | None: ...

    def store(self) -> Any:
        """Return the results database, for reading."""


class Runner:
    """The hooks around each test. They provide the Lab, and fail a test that ignores a verdict."""

    def __init__(self, config: pytest.Config, role: Role) -> None:
        self._config = config
        self._role = role
        self._lab: Lab | None = None
        self._test: TestContext | None = None
        self._checked = 0  # how many of its verdicts have had their chance to be looked at
        self._shared: list[Verdict] = []  # made by fixtures that outlive one test
        self._reached: dict[str, set[str]] = {}  # by fixture: itself, and all that it takes
        self._process = os.getpid()
        self._siblings = Siblings()
        self._gates = Gates(config, role.settings, lambda: role.link, role.checkout)
        config.pluginmanager.register(self._gates, "mlexp-gates")
        token = root_seed.set(role.settings.seed)
        config.add_cleanup(lambda: root_seed.reset(token))
        config.add_cleanup(gc.unfreeze)  # after pytest's own cleanups; see pytest_unconfigure

    @cached_property
    def _shaping(self) -> list[str]:
        return commands.shaping_arguments(self._config, self._role.settings)

    def lab(self) -> Lab:
        """Return the Lab that all of this process's tests share."""
        self._refuse_a_fork()
        if self._lab is None:
            from pytest_mlexp.fingerprint import set_root
            from pytest_mlexp.session import Session

            set_root(self._config.rootpath)
            role = self._role
            self._lab = _load_lab()(Session(role.settings, role.link, role.store, role.transport))
            self._config.add_cleanup(self._lab.close)
        return self._lab

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        # Before a time limit starts: one that ended the fixture would fail every later test.
        if parametrize.is_experiment(item):
            _load_lab()
        self._item = item
        self._attempts = Attempts(item, self._role.link)
        try:
            with self._context_of(item).running() as self._test:
                return (yield)
        finally:
            self._attempts.finish()

    def _context_of(self, item: pytest.Item) -> TestContext:
        seed = self._role.settings.seed
        return TestContext(
            node_id=item.nodeid,
            record=self._attempts.record,
            rerun_command=lambda: commands.rerun_command(item, seed, self._shaping),
            case=self._siblings.start(item),
            gating=self._gates.of_test(item),
            algorithm_names=parametrize.algorithm_names(item),
            parameters=_own_parameters(item),
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        test = self._current()
        # These are empty, unless the test is being retried.
        test.verdicts, self._checked = [], 0
        test.gating = self._gates.of_test(item)
        self._attempts.begin()
        outcome = yield  # first, so that a skipped test stays skipped
        if parametrize.is_experiment(item):
            self._refuse_a_fork()
        return outcome

    def _refuse_a_fork(self) -> None:
        if os.getpid() != self._process:
            raise UsageError(
                "This experiment runs in a forked copy of pytest, which cannot store its results. "
                "Drop --forked or the `forked` marker. With -n, a crash ends only one worker."
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        test, name = self._test, fixturedef.argname
        if test is None or fixturedef.scope == "function":
            return (yield)
        # It outlives the test, so only the parameters that it depends on describe its results.
        taken = (self._reached.get(each, {each}) for each in fixturedef.argnames)
        reached = self._reached[name] = {name}.union(*taken)
        parameters = test.parameters
        test.parameters = {key: value for key, value in parameters.items() if key in reached}
        verdicts, waiting = len(test.verdicts), len(self._attempts.waiting)
        outer, test.gating = test.gating, self._gates.of_fixture(self._item, fixturedef, request)
        deferred = len(test.deferred)
        try:
            value = yield
            if own := test.deferred[deferred:]:  # added last, so it runs before the teardown
                request.addfinalizer(partial(_complete_shared, own))
            self._gates.conclude(test.gating)
            self._attempts.save(waiting)  # a retry would not set this fixture up again
            return value
        finally:  # a later test may be the one to look at them
            test.gating = outer
            self._shared += test.verdicts[verdicts:]
            del test.verdicts[verdicts:], test.deferred[deferred:]
            test.parameters = parameters

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        test = self._current()
        try:
            outcome = yield
            _require_looked_at(test.verdicts[self._checked :])
        except AssertionError:  # after an error, there is no point in waiting for more folds
            _complete(test.deferred)
            raise
        else:
            _complete(test.deferred)
        finally:
            self._checked = len(test.verdicts)
        self._gates.conclude(test.gating)
        for verdict in test.verdicts:  # only now, so that the rest of the test has had its say
            if verdict.record.status == "skipped":
                pytest.skip(verdict.record.headline.removeprefix("SKIPPED: "))
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(
        self, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        test = self._current()
        self._checked = len(test.verdicts)  # also where its setup failed
        test.deferred.clear()
        outcome = yield
        _complete(test.deferred)
        # No failure: the test that looks at one may be deselected, or on another worker.
        for verdict in self._shared if nextitem is None else ():
            if not was_looked_at(verdict) and verdict.record.status in FAILING:
                self._role.link.send(Note(f"no test asserted: {verdict.record.headline}"))
        _require_looked_at(test.verdicts[self._checked :])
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

    def pytest_unconfigure(self) -> None:
        # pytest now collects garbage up to five times, to find errors in __del__. Each pass takes
        # 0.1 s with scikit-learn loaded. One finds them, and freezing makes the others free.
        gc.collect()
        gc.freeze()

    def _current(self) -> TestContext:
        assert self._test is not None
        return self._test


def _own_parameters(item: pytest.Item) -> dict[str, object]:
    """Return a test's parameters, but for the algorithm that its marker has named."""
    if not hasattr(item, "callspec"):
        return {}
    named = parametrize.algorithm_names(item)
    return {name: value for name, value in item.callspec.params.items() if id(value) not in named}


def _complete(deferred: list[Deferred]) -> None:
    """Fit the rest of the results that no claim used, unless pytest has been interrupted."""
    while deferred and running_test():
        deferred.pop(0).complete()


def _complete_shared(deferred: list[Deferred]) -> None:
    # Where one part was claimed, the tests for the others may be deselected or on another worker.
    _complete([each for each in deferred if not each.is_claimed])


def _require_looked_at(verdicts: list[Verdict]) -> None:
    if forgotten := [str(verdict) for verdict in verdicts if not was_looked_at(verdict)]:
        advice = "This test made a claim and never looked at its verdict. Put `assert` before it."
        pytest.fail("\n".join([advice, *forgotten]), pytrace=False)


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
    refuted = [verdict for verdict in verdicts if verdict.record.status in FAILING]
    for verdict in exact[-1:] or named[-1:] or refuted[-3:]:
        if str(verdict) not in "".join([text, *getattr(failure, "__notes__", ())]):
            failure.add_note(f"\n{verdict}")
