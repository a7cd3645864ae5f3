"""The arguments that run a session, or one of its tests, again."""

from __future__ import annotations

import os
from functools import cache
from itertools import takewhile
from pathlib import Path

import pytest

from pytest_mlexp.plugin.project_options import typed_options
from pytest_mlexp.secrecy import conceal, redact_level
from pytest_mlexp.spec.settings import Settings
from pytest_mlexp.words import command_line, quoted

_SELECTING = {"-k": "keyword", "-m": "markexpr", "--import-mode": "importmode"}


@cache
def relative(path: Path, start: Path) -> str:
    """Return the way from `start` to `path` with forward slashes, which every system reads."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:  # on Windows, no relative path leads to another drive
        return path.as_posix()


def module_of(node: pytest.Item | pytest.Collector) -> str:
    return relative(node.path, node.config.rootpath)


def name_of(node: pytest.Item | pytest.Collector) -> str:
    """Return a node's id without its file, and without the group that xdist may append."""
    inner = takewhile(lambda each: not isinstance(each, pytest.File), node.iter_parents())
    return "::".join(reversed([each.name for each in inner]))


def session_arguments(config: pytest.Config, settings: Settings) -> tuple[str, ...]:
    """Return what selects and shapes this run's experiments, from the rootdir, less the seed."""
    arguments = [_from_root(config, argument) for argument in config.args]
    for flag, name in _SELECTING.items():
        if (value := config.getoption(name)) not in ("", "prepend"):
            arguments += [flag, value]
    for flag in ("--deselect", "--ignore", "--ignore-glob"):
        for value in config.getoption(flag) or ():
            arguments += [flag, _from_root(config, value) if flag == "--ignore" else value]
    return (*map(conceal, arguments), *shaping_arguments(config, settings))


def shaping_arguments(config: pytest.Config, settings: Settings) -> list[str]:
    """Return the options, ours and the project's own, that can change a result."""
    arguments = ["--mlexp-stop-early"] if settings.stop_early else []
    if settings.all_folds:
        arguments.append("--mlexp-all-folds")
    if threads := config.getoption("mlexp_threads"):
        arguments.append(f"--mlexp-threads={threads}")
    if base := config.getoption("mlexp_base"):
        arguments.append(f"--mlexp-base={base}")
    for option in typed_options(config):
        values = [redact_level(option.name, value) for value in option.values]
        arguments += [f"{option.flag}={values[0]}"] if len(values) == 1 else [option.flag, *values]
    return arguments


def rerun_command(item: pytest.Item, seed: int, shaping: list[str]) -> str:
    """Return the command that runs one test again, from the folder where pytest was started."""
    path = relative(item.path, item.config.invocation_params.dir)
    nodeid = "::".join([path, *item.nodeid.split("::", 1)[1:]])
    return f"pytest --mlexp {quoted(nodeid)} {command_line([f'--mlexp-seed={seed}', *shaping])}"


def _from_root(config: pytest.Config, argument: str) -> str:
    path, separator, rest = argument.partition("::")
    absolute = config.invocation_params.dir / path
    return relative(absolute, config.rootpath) + separator + rest if absolute.exists() else argument
