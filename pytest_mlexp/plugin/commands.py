"""The arguments that run a session, or one of its tests, again."""

from __future__ import annotations

import os
import re
import shlex
from functools import cache

import pytest

from pytest_mlexp.engine.settings import Settings

_SELECTING = {"-k": "keyword", "-m": "markexpr", "--import-mode": "importmode"}
_relative = cache(os.path.relpath)


def session_arguments(config: pytest.Config, settings: Settings) -> tuple[str, ...]:
    """Return what selects and shapes this run's experiments, from the rootdir, less the seed."""
    arguments = [_from_root(config, argument) for argument in config.args]
    for flag, name in _SELECTING.items():
        if (value := config.getoption(name)) not in ("", "prepend"):
            arguments += [flag, value]
    for value in config.getoption("deselect") or ():
        arguments += ["--deselect", value]
    for value in config.getoption("ignore") or ():
        arguments += ["--ignore", _from_root(config, value)]
    for value in config.getoption("ignore_glob") or ():
        arguments += ["--ignore-glob", value]
    return (*arguments, *shaping_arguments(config, settings))


def shaping_arguments(config: pytest.Config, settings: Settings) -> list[str]:
    """Return the options, ours and the project's own, that can change a result."""
    arguments = ["--mlexp-stop-early"] if settings.stop_early else []
    if threads := config.getoption("mlexp_threads"):
        arguments.append(f"--mlexp-threads={threads}")
    # pytest has no public way to list the options that a conftest.py added.
    for option in config._parser._anonymous.options:
        value, flag = config.getoption(option.dest, None), option.names()[-1]
        if value == option.attrs().get("default") or value is None:
            continue
        if not isinstance(value, bool):
            from pytest_mlexp.fingerprint import redact

            values = value if isinstance(value, list) else [value]
            arguments += [f"{flag}={redact(option.dest, str(each))}" for each in values]
        elif flag in config.invocation_params.args:
            arguments.append(flag)
    return arguments


def rerun_command(item: pytest.Item, seed: int, shaping: list[str]) -> str:
    path = _relative(item.path, item.config.invocation_params.dir)
    nodeid = "::".join([path, *item.nodeid.split("::", 1)[1:]])
    quoted = shlex.quote(nodeid) if re.search(r'["$`\\!]', nodeid) else f'"{nodeid}"'
    return f"pytest --mlexp {quoted} {shlex.join([f'--mlexp-seed={seed}', *shaping])}"


def _from_root(config: pytest.Config, argument: str) -> str:
    path, separator, rest = argument.partition("::")
    absolute = config.invocation_params.dir / path
    return (
        os.path.relpath(absolute, config.rootpath) + separator + rest
        if absolute.exists()
        else argument
    )
