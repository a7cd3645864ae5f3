"""All that the plugin needs of pytest's private parts. Tests fail if one of them changes."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import is_dataclass
from typing import Any

import pytest

from pytest_mlexp.secrecy import mask, mask_known


def option_actions(config: pytest.Config) -> list[argparse.Action]:
    """Return argparse's description of every option. pytest has no public way to list them."""
    return [action for action in config._parser.optparser._actions if action.option_strings]


def declared_flags(config: pytest.Config, hooks: Iterable[Any]) -> set[str]:
    """Return the flags that these `pytest_addoption` hooks add, and all that are in no group.

    pytest does not record who added an option, so the hooks run again, on an empty parser.
    """
    parser = pytest.Parser(_ispytest=True)
    arguments = {"parser": parser, "pluginmanager": config.pluginmanager}
    for hook in hooks:
        hook.function(*(arguments[name] for name in hook.argnames))
    groups = [config._parser._anonymous, *parser._groups]
    return {flag for group in groups for option in group.options for flag in option.names()}


def add_suite_property(config: pytest.Config, name: str, value: str) -> None:
    """Add a property to the JUnit file's <testsuite>.

    The public way is a fixture, which does nothing under xdist.
    """
    from _pytest.junitxml import xml_key

    config.stash[xml_key].add_global_property(name, value)


def mask_report(report: pytest.TestReport) -> None:
    """Mask the secrets in a test's report, from which the terminal and JUnit are written."""
    report.sections[:] = [(title, mask(text)) for title, text in report.sections]
    report.longrepr = _masked(report.longrepr)


def _masked(part: Any, field: str = "") -> Any:
    """Mask a part of a traceback, which pytest keeps as a tree of dataclasses."""
    if isinstance(part, str):
        is_code = field == "lines" and not part.startswith("E ")
        return mask_known(part) if is_code else mask(part)
    if field == "args":
        return [(name, mask(f"{name}={value}").partition("=")[2]) for name, value in part]
    if type(part) in (list, tuple):
        return type(part)(_masked(item, field) for item in part)
    if is_dataclass(part):
        for name, value in vars(part).items():
            # With --showlocals, the lines of `reprlocals` are values and not code.
            setattr(part, name, _masked(value, field if field == "reprlocals" else name))
    return part
