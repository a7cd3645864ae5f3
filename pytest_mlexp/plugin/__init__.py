"""The pytest plugin's entry point. Without --mlexp it loads nothing but pytest."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

import pytest

from pytest_mlexp.errors import MlexpError
from pytest_mlexp.plugin import options, parametrize, startup

if TYPE_CHECKING:
    from pytest_mlexp.lab import Lab

SKIP_REASON = "experiments need --mlexp"

_LAB = pytest.StashKey[Callable[[], "Lab"]]()
_IN_EXPERIMENT = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    startup.use_installed_bytecode()
    options.add(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", parametrize.MARKER)
    if base := config.pluginmanager.get_plugin("mlexp-base"):  # in the process of --mlexp-base
        config.stash[_LAB] = base.lab
    elif not config.getoption("mlexp"):
        options.refuse_without_mlexp(config)
    elif not (config.getoption("collectonly") or config.getoption("help")):
        try:
            _take_role(config)
        except MlexpError as error:
            raise pytest.UsageError(str(error)) from None


def _take_role(config: pytest.Config) -> None:
    """Register this process's parts: an XdistWorker or else the Controller, and a Runner."""
    from pytest_mlexp.plugin.runner import Runner

    role: XdistWorker | Controller
    if hasattr(config, "workerinput"):
        from pytest_mlexp.plugin.worker import XdistWorker

        role = XdistWorker(config)
    else:
        from pytest_mlexp.plugin.controller import Controller

        role = Controller(config)
    runner = Runner(config, role)
    config.pluginmanager.register(role, "mlexp-role")
    config.pluginmanager.register(runner, "mlexp-runner")
    config.stash[_LAB] = runner.lab


@pytest.fixture(scope="session")
def mlexp(request: pytest.FixtureRequest) -> Lab:
    """The Lab that runs this session's experiments.

    A test that takes this fixture is an experiment, and is skipped without ``--mlexp``.

    Examples
    --------
    >>> def test_bayes(mlexp):
    ...     assert mlexp.evaluate(GaussianNB(), Dataset.from_sklearn("iris")).at_least(0.9)
    """
    if _LAB not in request.config.stash:
        pytest.skip(SKIP_REASON)
    return request.config.stash[_LAB]()


@pytest.hookimpl(wrapper=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> Generator[None, None, None]:
    metafunc.config.stash[_IN_EXPERIMENT] = parametrize.is_experiment(metafunc.definition)
    try:
        parametrize.apply_markers(metafunc)
        return (yield)
    finally:
        metafunc.config.stash[_IN_EXPERIMENT] = False


def pytest_make_parametrize_id(config: pytest.Config, val: object, argname: str) -> str | None:
    in_experiment = config.stash.get(_IN_EXPERIMENT, False)
    return parametrize.readable_id(argname, val) if in_experiment else None


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("mlexp"):
        for item in filter(parametrize.is_experiment, items):
            item.add_marker(pytest.mark.skip(reason=SKIP_REASON))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = terminalreporter.stats.get("skipped", [])
    if count := sum(SKIP_REASON in str(report.longrepr) for report in reports):
        what = "experiment; add --mlexp to run it"
        if count > 1:
            what = "experiments; add --mlexp to run them"
        terminalreporter.write_line(f"mlexp: skipped {count} {what}")
