"""The process that owns the run: the database, the coordinator, the baselines and the summary."""

from __future__ import annotations

import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_mlexp.errors import MlexpError, UsageError
from pytest_mlexp.plugin import commands, options, startup, summary
from pytest_mlexp.plugin.base.checkout import Checkout, check_out
from pytest_mlexp.plugin.baselines import Baselines
from pytest_mlexp.plugin.exits import never_green
from pytest_mlexp.plugin.hub import Hub
from pytest_mlexp.schedule.coordinator import Coordinator, DirectLink
from pytest_mlexp.schedule.messages import Leave
from pytest_mlexp.schedule.progress import Progress
from pytest_mlexp.schedule.provenance import describe_run
from pytest_mlexp.schedule.recorder import Recorder
from pytest_mlexp.secrecy import mask

if TYPE_CHECKING:
    from pytest_mlexp.store import Store

_STATUSES = {0: "passed", 1: "failed", 2: "interrupted", 5: "failed"}


class Controller:
    """The hooks that begin and end a run.

    Under xdist they run in its controller, which has no tests and serves the workers through the
    hub. Otherwise they run in pytest's only process. Nothing else writes to the database.
    """

    transport = None

    def __init__(self, config: pytest.Config) -> None:
        options.check_gate(config)
        self.settings = options.read_settings(config)
        self._config = config
        self._reports = options.reports(config)
        self._baselines = Baselines(config.rootpath)
        self._hub: Hub | None = None
        self._folder: Path | None = None
        self._recorder: Recorder | None = None
        self._progress: Progress | None = None
        self._errors: list[str] = []  # each fails the run, and is kept until it has been shown
        self._lines: list[str] = []
        self._fold_found = False
        # pytest is not capturing just now, so this copy stays on the real output.
        self._output = os.fdopen(os.dup(1), "w")
        config.add_cleanup(self._clean_up)
        for path in self._reports:
            from pytest_mlexp.report import check_report_path

            check_report_path(path)
        if self.settings.debug_fold and config.getoption("tx", None):
            raise UsageError("--mlexp-fold opens a debugger, which xdist cannot. Add -n0.")
        self.checkout: Checkout | None = None
        if base := config.getoption("mlexp_base"):
            folder = tempfile.TemporaryDirectory(prefix="mlexp-", ignore_cleanup_errors=True)
            config.add_cleanup(folder.cleanup)
            self.checkout = check_out(base, config.rootpath, Path(folder.name))

    def store(self) -> Store:
        assert self._recorder is not None
        return self._recorder.store

    def pytest_report_header(self) -> str:
        return f"mlexp: seed {self.settings.seed}"

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._hub is None or self._folder is None:
            self._hub, self._folder = Hub(), Path(tempfile.mkdtemp(prefix="mlexp-"))
        channel, spec = node.gateway.newchannel(), node.gateway.spec
        self._hub.connect(node.gateway.id, channel)
        node.workerinput["mlexp"] = {
            "channel": channel,
            "settings": pickle.dumps(self.settings),
            "checkout": pickle.dumps(self.checkout),
            "database": options.database(self._config),
            "folder": str(self._folder) if spec.popen and not spec.via else None,
            "company": node.workerinput["workercount"] > 1,
        }

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if self._hub:
            self._hub.disconnect(node.gateway.id)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        # Only now, so that xdist's workers start while the database layer loads.
        try:
            self._open()
        except MlexpError as error:
            raise pytest.UsageError(str(error)) from None
        with nullcontext() if self._hub else never_green(self._record_the_end):
            return (yield)

    def _record_the_end(self) -> None:
        self._output.write(
            "\nmlexp: ERROR: the process was told to end in the middle of a test. If a learner did "
            "that, the next run fits it in a child process.\n"
        )
        self._output.flush()
        self.link.send(Leave(died=True))
        assert self._recorder is not None
        self._recorder.finish("error")

    def _open(self) -> None:
        with startup.lasting_imports():
            from pytest_mlexp.store import Store

        config = self._config
        if self.settings.dask:
            from pytest_mlexp.schedule.workers.dask import connect

            connect(self.settings.dask).close()  # one early error, not one for each test
        arguments = commands.session_arguments(config, self.settings)
        recorder = Recorder(
            Store(options.database(config)),
            lambda: describe_run(self.settings, config.rootpath, arguments),
        )
        config.add_cleanup(recorder.store.close)
        recorder.start()
        self._recorder = recorder
        services: dict[str, Callable[..., Any]] = {
            "read_baseline": self._baselines.read,
            "propose_baseline": self._baselines.propose,
            "shelve": self._shelve,
            "fetch": lambda name: self._parcel(name).read_bytes(),
            "fold_found": lambda: setattr(self, "_fold_found", True),
        }
        coordinator = Coordinator(recorder, services)
        if self._hub:
            self._hub.start(coordinator)
        else:
            self.link = DirectLink(coordinator)
        debugging = self.settings.debug_fold or config.getoption("usepdb", False)
        if config.pluginmanager.has_plugin("terminalreporter") and not debugging:
            self._progress = Progress(coordinator, self._output)

    def _parcel(self, name: str) -> Path:
        assert self._folder is not None
        return self._folder / Path(name).name

    def _shelve(self, name: str, content: bytes) -> None:
        path = self._parcel(name)
        if not path.exists():
            try:
                path.with_suffix(".new").write_bytes(content)
                path.with_suffix(".new").replace(path)
            except OSError as error:
                raise MlexpError(f"Cannot share data with other workers: {error}") from None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self) -> None:
        if self._progress:
            self._progress.erase()

    def pytest_internalerror(self) -> None:
        self._errors.append("an internal error stopped part of the run")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._progress:
            self._progress.stop()
        if self._hub:
            self._hub.stop()
            if self._hub.error:
                self._errors.append(str(self._hub.error) or repr(self._hub.error))
        if self._recorder is None:
            return
        if self.settings.debug_fold and not self._fold_found:
            self._errors.append(f"no selected test has the fold {self.settings.debug_fold}")
        self._attempt(self._baselines.write, self._lines.append)
        summary.write_junit(self._config, self._recorder.claims)
        stopped_by_failure = session.exitstatus == 2 and session.shouldfail
        status = "failed" if stopped_by_failure else _STATUSES.get(session.exitstatus, "error")
        self._attempt(self._recorder.finish, "error" if self._errors else status)
        for path in self._reports:
            self._attempt(self._report, path)
        if self._errors and session.exitstatus in (0, 5):
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR

    def _attempt(self, step: Callable[..., object], *arguments: object) -> None:
        """Do one closing step; its failure fails the run, and spares the other steps."""
        try:
            step(*arguments)
        except (MlexpError, OSError) as error:
            self._errors.append(str(error))

    def _report(self, path: Path) -> None:
        from pytest_mlexp.report import write_report

        assert self._recorder is not None
        write_report(self._recorder.store, self._recorder.run_id, path)
        here = self._config.invocation_params.dir
        shown = path.relative_to(here) if path.is_relative_to(here) else path
        self._lines.append(f"wrote the report {shown}")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._recorder:
            seed = self.settings.seed
            summary.write(terminalreporter, self._recorder, seed, self._lines, self._errors)
            self._errors.clear()

    def _clean_up(self) -> None:
        # pytest skips the summary after an internal error, and in version 8 under --no-summary.
        for error in dict.fromkeys(self._errors):
            print(f"mlexp: ERROR: {mask(error)}", file=sys.stderr)
        self._output.close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
