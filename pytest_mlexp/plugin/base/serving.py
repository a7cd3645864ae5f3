"""The plugin in the base's process. It runs a test up to a gate, and fits that gate's models."""

from __future__ import annotations

import traceback
from collections.abc import Generator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from pytest_mlexp.claims.context import TestContext
from pytest_mlexp.claims.gating import Counterparts, Gating
from pytest_mlexp.errors import MlexpError
from pytest_mlexp.hashing import root_seed
from pytest_mlexp.plugin import commands, parametrize, startup
from pytest_mlexp.plugin.base import protocol
from pytest_mlexp.plugin.base.imports import BaseImports
from pytest_mlexp.plugin.base.protocol import ItemName, Pipe, Refusal, Relay, StartBase
from pytest_mlexp.records import Claim, Use
from pytest_mlexp.schedule.messages import Save
from pytest_mlexp.secrecy import mask

if TYPE_CHECKING:
    from pytest_mlexp.lab import Lab
    from pytest_mlexp.plugin.base.fitting import BaseFitter
    from pytest_mlexp.scores.series import Series


class RelayLink:
    """The base's link to the coordinator, through today's process."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe

    def send(self, message: Any) -> None:
        if isinstance(message, Save):  # what the base's own tests use or claim is not this run's
            records = [each for each in message.records if not isinstance(each, Use | Claim)]
            message = message._replace(records=records)
        with self._pipe.lock:
            self._pipe.send(Relay(message, is_question=False))

    hold = send

    def ask(self, message: Any) -> Any:
        with self._pipe.lock:
            self._pipe.send(Relay(message, is_question=True))
            return self._pipe.receive()


class BaseTests:
    """Takes the place of pytest's loop over the tests, and of the base that their gates ask.

    A test waits inside its gate while the models are fitted, so its fixtures and patches hold.
    """

    __name__ = "mlexp-base"  # pytest registers it under this name

    def __init__(self, pipe: Pipe, start: StartBase, imports: BaseImports) -> None:
        self.name = start.checkout.name
        self._pipe, self._start, self._imports = pipe, start, imports
        self._items: dict[ItemName, pytest.Item] = {}
        self._errors: dict[str, str] = {}
        self._reports: list[pytest.TestReport] = []
        self._leaving = False
        self._fixture: str | None = None  # the shared one that is being set up
        root_seed.set(start.settings.seed)

    @cached_property
    def _fitter(self) -> BaseFitter:
        with startup.lasting_imports():
            from pytest_mlexp.plugin.base.fitting import BaseFitter

        return BaseFitter(self._start, RelayLink(self._pipe))

    def lab(self) -> Lab:
        return self._fitter.lab

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, parser: pytest.Parser, args: list[str]
    ) -> Generator[None, None, None]:
        yield  # which adds the project's options
        for words in self._start.options:
            if not parser.parse_known_and_unknown_args(words)[1]:
                args += words

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if parametrize.is_experiment(item):
            self._items[ItemName(commands.module_of(item), commands.name_of(item))] = item

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors[report.nodeid.partition("::")[0]] = mask(report.longreprtext)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any]
    ) -> Generator[None, object, object]:
        outer = self._fixture
        self._fixture = None if fixturedef.scope == "function" else fixturedef.argname
        try:
            return (yield)
        finally:
            self._fixture = outer

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        fixtures = {
            name: frozenset(getattr(item, "fixturenames", ())) for name, item in self._items.items()
        }
        reply: object = protocol.Collected(fixtures, self._errors)
        on_import = len(self._imports.model_files.reads)
        while True:
            reply = self._run(self._items[self._serve(reply).test])
            del self._imports.model_files.reads[on_import:]

    def _run(self, item: pytest.Item) -> protocol.RunEnded:
        self._reports, self._leaving = [], False
        test = TestContext(
            node_id=item.nodeid,
            record=lambda claim: None,
            rerun_command=lambda: "",
            gating=Gating(owner="", read_baseline=lambda: ("", None), base=self),
            algorithm_names=parametrize.algorithm_names(item),
        )
        with test.running():
            # With no next item all fixtures end, so that a gate in one is reached again.
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        failures = [each.longreprtext for each in self._reports if each.failed]
        skips = [each.longrepr[2] for each in self._reports if isinstance(each.longrepr, tuple)]
        return protocol.RunEnded(mask("\n".join(failures[:1])), mask("".join(skips[:1])))

    def counterparts(self, series: Sequence[Series]) -> Counterparts:
        """Offer a gate's models, and wait until today's process has done with them."""
        if not self._leaving:
            gate = protocol.AtGate(self._fitter.offer(series), self._fixture)
            self._leaving = not self._serve(gate).to_next
        if self._leaving:
            pytest.skip("only its gate was wanted")
        return Counterparts({})

    def _serve(self, reply: object) -> Any:
        """Send a reply, and answer requests for fits until another message comes. Return that."""
        while True:
            if leaks := self._imports.leaks:
                reply = Refusal(
                    f"It reached {leaks[0]}, which is today's, so a model might be compared with "
                    "itself. Find the project's files from __file__, and not by a fixed path."
                )
            self._pipe.send(reply)
            try:
                match message := self._pipe.receive():
                    case protocol.PlanOn():
                        reply = self._fitter.plan(message, self._imports.model_files.borrowed())
                    case protocol.Resolve():
                        reply = self._fitter.resolve(message)
                    case _:
                        return message
            except EOFError:
                pytest.exit("today's process has gone")
            except Exception as error:
                text = str(error) if isinstance(error, MlexpError) else traceback.format_exc(-3)
                reply = Refusal(mask(text))
