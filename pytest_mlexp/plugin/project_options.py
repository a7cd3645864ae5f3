"""The project's own command-line options, as they were typed."""

from __future__ import annotations

import argparse
import os
import shlex
from pathlib import Path
from typing import Any, NamedTuple

import pytest


class TypedOption(NamedTuple):
    flag: str
    name: str  # its longest flag, which says most about it
    values: list[str]


def typed_options(config: pytest.Config) -> list[TypedOption]:
    """Return each use of the project's options, in order, apart from those in `addopts`.

    A parsed value cannot be turned back into words, since `type=` and `action=` may do anything.
    So the words are read again, by a parser with the same flags that only records them.
    """
    ours = _project_flags(config)
    typed = []

    class Record(argparse.Action):
        def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
            if not ours.isdisjoint(self.option_strings):
                words = [values] if isinstance(values, str) else list(values or ())
                typed.append(TypedOption(flag, max(self.option_strings, key=len), words))

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, fromfile_prefix_chars="@")
    # pytest has no public way to list its options.
    for action in config._parser.optparser._actions:
        if action.option_strings:
            parser.add_argument(*action.option_strings, nargs=action.nargs, action=Record)
    from_variable = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    parser.parse_known_args([*from_variable, *map(str, config.invocation_params.args)])
    return typed


def _project_flags(config: pytest.Config) -> set[str]:
    """Return the flags that are in no group, and those that the project's files put in one."""
    declared = _Declarations()
    arguments = {"parser": declared, "pluginmanager": config.pluginmanager}
    # pytest does not record who added an option, so the project's plugins are asked again.
    for hook in config.hook.pytest_addoption.get_hookimpls():
        if _is_project_file(Path(hook.function.__code__.co_filename), config.rootpath):
            hook.function(*(arguments[name] for name in hook.argnames))
    return declared.flags.union(*(option.names() for option in config._parser._anonymous.options))


def _is_project_file(file: Path, root: Path) -> bool:
    if file.name == "conftest.py":
        return True
    installed = "site-packages" in file.parts or file.is_relative_to(Path(__file__).parent)
    return file.is_relative_to(root) and not installed


class _Declarations:
    """Stands in for pytest's parser and its groups."""

    def __init__(self) -> None:
        self.flags: set[str] = set()

    def addoption(self, *flags: str, **attributes: Any) -> None:
        self.flags.update(flags)

    _addoption = addoption

    def getgroup(self, *arguments: Any, **keywords: Any) -> _Declarations:
        return self

    def addini(self, *arguments: Any, **keywords: Any) -> None:
        pass
