"""Today's side of --mlexp-base: finding each gate in the base's tests."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_mlexp.claims.gating import Counterparts
from pytest_mlexp.errors import UsageError
from pytest_mlexp.plugin import commands, parametrize
from pytest_mlexp.plugin.base import matching, protocol
from pytest_mlexp.plugin.base.checkout import Checkout
from pytest_mlexp.plugin.base.matching import BaseGate
from pytest_mlexp.plugin.base.process import BaseFailure, BaseProcess
from pytest_mlexp.plugin.base.protocol import AtGate, GatedModel, ItemName, PassGate, RunTest
from pytest_mlexp.plugin.project_options import typed_options
from pytest_mlexp.schedule.messages import Link
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.spec.settings import Settings

if TYPE_CHECKING:
    from pytest_mlexp.scores.series import Series


class Revision:
    """The base, as one process of the run sees it. Its pytest starts at the first gate."""

    def __init__(
        self, checkout: Checkout, session: pytest.Session, settings: Settings, link: Link
    ) -> None:
        self.name = checkout.name
        self._checkout, self._session, self._link = checkout, session, link
        self._settings = replace(settings, dask=None, debug_fold=None)
        root = checkout.at_base(session.config.rootpath)
        self._root = root if root.is_dir() else checkout.folder  # the project may have moved
        self._process: BaseProcess | None = None
        self._collected = protocol.Collected({}, {})
        self._visit: object = None  # stands for the wait of the base's test at a gate

    @cached_property
    def _left(self) -> dict[str, list[str]]:
        """The functions that each module has lost since the base."""
        left = {}
        for name in self._checkout.changed:
            then = self._checkout.folder / name
            if self._is_test_module(then) and then.is_relative_to(self._root):
                lost = matching.functions_that_left(then, self._checkout.today / name)
                left[commands.relative(then, self._root)] = lost
        return {module: names for module, names in left.items() if names}

    def _is_test_module(self, file: Path) -> bool:
        patterns = self._session.config.getini("python_files")
        return any(map(file.match, patterns)) and file.is_file()

    def _start(self) -> None:
        config = self._session.config
        experiments = filter(parametrize.is_experiment, self._session.items)
        modules = dict.fromkeys([*map(commands.module_of, experiments), *self._left])
        files = [str(file) for module in modules if (file := self._root / module).is_file()]
        if not files or (self._process and self._process.is_alive):
            return
        scratch = Path(tempfile.mkdtemp(dir=self._checkout.folder.parents[1]))
        has = config.pluginmanager.has_plugin
        arguments = [
            *files,
            *(f"-p{name}" for name in config.getoption("plugins")),
            *["--mlexp", "--tb=short", "--color=no", f"--rootdir={self._root}"],
            *[f"--import-mode={config.getoption('importmode')}", f"--basetemp={scratch / 'tmp'}"],
            *["-o", f"cache_dir={scratch / 'cache'}"] * has("cacheprovider"),
            # That process imports this package before pytest can rewrite it.
            "-Wignore::pytest.PytestAssertRewriteWarning",
            *["-n0"] * hasattr(config.option, "numprocesses"),
            *["--no-cov"] * hasattr(config.option, "no_cov"),
        ]
        if config.inipath and (ini := self._checkout.at_base(config.inipath)).is_file():
            arguments += ["-c", str(ini)]
        options = [[option.flag, *option.values] for option in typed_options(config)]
        folder = self._checkout.at_base(config.invocation_params.dir)
        self._process = BaseProcess(folder if folder.is_dir() else self._root)
        self._collected = self._ask(
            protocol.StartBase(
                self._checkout, self._root, sys.path, arguments, options, self._settings
            )
        )

    def _ask(self, message: object) -> Any:
        assert self._process is not None
        try:
            return self._process.ask(message, self._link)
        except BaseFailure as failure:
            self.close()
            raise self.cannot_run(str(failure)) from None

    def cannot_run(self, text: str) -> UsageError:
        return UsageError(
            f"The tests of the base, {self.name}, cannot be run up to this gate. Choose another "
            f"base, or gate this change with a baseline file.\n{text}"
        )

    def candidates(
        self, test: ItemName, fixture: str | None, is_gone: Callable[[str], bool]
    ) -> tuple[list[ItemName], bool]:
        """Return the base's tests that may hold a test's gate, and whether those are gone."""
        self._start()
        fixtures, errors = self._collected
        if test in fixtures:
            same = [test]
        else:
            for module, text in errors.items():
                if module in self._left or Path(test.module).is_relative_to(module):
                    raise self.cannot_run(text)
            same = []
        if fixture and not any(fixture in fixtures[each] for each in same):
            users = [each for each in fixtures if fixture in fixtures[each]]
            same = sorted(users, key=lambda each: each.module != test.module)[:1] or same
        if same:
            return same, False
        gone = [
            each
            for each in fixtures
            if each.name.partition("[")[0] in self._left.get(each.module, ())
            or (each.module == test.module and is_gone(each.name))
        ]
        # A test may have moved, or its function been renamed, with the ids of its cases kept.
        for part in (lambda name: name, lambda name: name.partition("[")[2]):
            if alike := [each for each in gone if part(each.name) == part(test.name) != ""]:
                return alike, True
        return gone, True

    def gates(self, test: ItemName, ended: list[protocol.RunEnded]) -> Iterator[BaseGate]:
        """Run a test of the base. It waits at each gate that is yielded, until the next is read."""
        self.leave()
        reply, position = self._ask(RunTest(test)), 0
        while isinstance(reply, AtGate):
            self._visit = object()
            yield BaseGate(test, position, *reply)
            self._visit = None
            reply, position = self._ask(PassGate(to_next=True)), position + 1
        ended.append(reply)

    def series(self, models: dict[Series, GatedModel]) -> dict[Series, Series]:
        """Return the models of the gate at which the base's test waits, on today's data."""
        from pytest_mlexp.plugin.base.resolving import base_series

        return base_series(models, self.name, partial(self._fit, self._visit))

    def _fit(self, visit: object, message: object, link: Link) -> Any:
        if visit is not self._visit or not (self._process and self._process.is_alive):
            raise UsageError(f"The model of {self.name} can be fitted only until the next gate.")
        try:
            return self._process.ask(message, link)
        except BaseFailure as failure:
            raise UsageError(
                f"The model of the base, {self.name}, cannot be fitted on today's data. {failure}\n"
                "If the data's columns have changed, first merge a model that takes both forms, or "
                "gate this change with a baseline file, which pairs the folds of the same rows."
            ) from None

    def leave(self) -> None:
        """End the base's test, if one waits at a gate."""
        visit, self._visit = self._visit, None
        if visit and self._process and self._process.is_alive:
            try:
                self._process.ask(PassGate(to_next=False), self._link)
            except BaseFailure:  # the next gate starts another process, and reports the cause
                self.close()

    def close(self) -> None:
        self._visit = None
        if self._process:
            self._process.close()


@dataclass(eq=False)
class BaseOfTest:
    """The base's models for the gates of one test, or of a fixture that it sets up."""

    revision: Revision
    test: ItemName
    fixture: str | None
    fixtures: Sequence[str]  # all that the test uses. Each answers for its own gates.
    is_gone: Callable[[str], bool]  # of the tests in its module
    _taken: set[tuple[ItemName, int]] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.revision.name

    def counterparts(self, series: Sequence[Series]) -> Counterparts:
        models = {one: GatedModel.of(one) for one in series}
        wanted = set(models.values())
        gate, notes = self._go_to_gate(wanted)
        if gate is None:
            return Counterparts({}, notes)
        self._taken.add(gate[:2])
        old = matching.match_models(wanted, gate.models)
        notes = [f"in {self.name}, {each}" for each in self._differences(gate, old)]
        found = {one: old[model] for one, model in models.items() if model in old}
        return Counterparts(self.revision.series(found), notes)

    def _differences(self, gate: BaseGate, old: dict[GatedModel, GatedModel]) -> Iterator[str]:
        if gate.test != self.test and not self.fixture:
            yield f"this gate is in {gate.test}"
        names = sorted({(now.algorithm, then.algorithm) for now, then in old.items()})
        yield from (f"{now} is called {then}" for now, then in names if now != then)
        covered = {then._replace(dataset=now.dataset) for now, then in old.items()}
        if dropped := [model for model in gate.models if model not in covered]:
            yield f"this gate also covers {listing(dropped)}"

    def _go_to_gate(self, wanted: set[GatedModel]) -> tuple[BaseGate | None, list[str]]:
        """Leave the base's test waiting at the gate for these models, or say why it has none."""
        tests, renamed = self.revision.candidates(self.test, self.fixture, self.is_gone)
        seen: list[BaseGate] = []
        ended: list[protocol.RunEnded] = []
        for test in tests:
            for gate in self.revision.gates(test, ended):
                is_same = gate.fixture == self.fixture and wanted <= gate.models.keys()
                if is_same and len(tests) == 1 and gate[:2] not in self._taken:
                    return gate, []
                if gate.fixture == self.fixture or gate.fixture not in self.fixtures:
                    seen.append(gate)
        chosen = matching.choose_gate(wanted, seen, self._taken, renamed=renamed)
        failures = [each.failure for each in ended if each.failure]
        # The right gate may lie beyond a failure.
        if failures and not (chosen and wanted <= chosen.models.keys()):
            raise self.revision.cannot_run(failures[0])
        if chosen is None:
            return None, [f"in {self.name}: {each.skipped}" for each in ended if each.skipped]
        for gate in self.revision.gates(chosen.test, ended):
            if gate.position == chosen.position:
                return gate, []
        raise self.revision.cannot_run(f"{chosen.test} did not reach it a second time.")
