"""The pytest plugin's entry point. Without --mlexp it loads nothing but pytest."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import pytest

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
    if not config.getoption("mlexp"):
        options.refuse_without_mlexp(config)
    elif not (config.getoption("collectonly") or config.getoption("help")):
        from pytest_mlexp.plugin.roles import take_role

        config.stash[_LAB] = take_role(config).lab


@pytest.fixture(scope="session")
def mlexp(request: pytest.FixtureRequest) -> Lab:
    """The Lab that runs this session's experiments: evaluate, sweep, trials and query."""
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


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = terminalreporter.stats.get("skipped", [])
    if count := sum(SKIP_REASON in str(report.longrepr) for report in reports):
        what = (
            "1 experiment; add --mlexp to run it"
            if count == 1
            else f"{count} experiments; add --mlexp to run them"
        )
        terminalreporter.write_line(f"mlexp: skipped {what}")
