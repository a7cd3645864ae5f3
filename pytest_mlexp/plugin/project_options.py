"""The project's own command-line options, as they were typed."""

from __future__ import annotations

import argparse
import os
import shlex
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_mlexp.plugin import internals


class TypedOption(NamedTuple):
    """One use of an option, such as `--sizes 10 20`."""

    flag: str
    name: str  # its longest flag, which says most about it
    values: list[str]


def typed_options(config: pytest.Config) -> list[TypedOption]:
    """Return each use of the project's options, in order, apart from those in `addopts`.

    A parsed value cannot be turned back into words, since `type=` and `action=` may do anything.
    So the words are read again, by a parser with the same flags that only records them.
    """
    hooks = config.hook.pytest_addoption.get_hookimpls()
    own_hooks = [hook for hook in hooks if _is_in_project(hook.function, config.rootpath)]
    ours = internals.declared_flags(config, own_hooks)
    typed = []

    class Record(argparse.Action):
        def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
            if not ours.isdisjoint(self.option_strings):
                words = [values] if isinstance(values, str) else list(values or ())
                typed.append(TypedOption(flag, max(self.option_strings, key=len), words))

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, fromfile_prefix_chars="@")
    for action in internals.option_actions(config):
        parser.add_argument(*action.option_strings, nargs=action.nargs, action=Record)
    from_variable = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    parser.parse_known_args([*from_variable, *map(str, config.invocation_params.args)])
    return typed


def _is_in_project(function: Any, root: Path) -> bool:
    file = Path(function.__code__.co_filename)
    if file.name == "conftest.py":
        return True
    installed = "site-packages" in file.parts or file.is_relative_to(Path(__file__).parent)
    return file.is_relative_to(root) and not installed
