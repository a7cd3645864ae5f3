"""The command-line options and their ini keys."""

from __future__ import annotations

import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import unique_key

if TYPE_CHECKING:
    from pytest_mlexp.spec.settings import Settings

# These are also ini keys, such as mlexp_seed.
_WITH_INI_KEY = {
    "seed": ("N", "the root seed: a whole number, or 'random' (default: 0)"),
    "db": ("PATH_OR_URL", "the results database (default: .mlexp/results.db in the rootdir)"),
    "timeout": ("SECONDS", "a hard limit for each fold (default: none)"),
    "threads": ("N", "the threads that a fit may use (default: 1)"),
    "max_folds": ("N", "refuse a call that asks for more folds (default: 5000000)"),
    "dask": ("ADDRESS", "fit folds on the Dask cluster with this scheduler"),
}
_SWITCHES = {
    "fresh": "refit each fold once, and fail where its stored predictions do not reproduce",
    "stop_early": "fit a cv that is given, too, only until a claim's verdict is settled",
    "all_folds": "fit every fold, even where a verdict is settled",
    "update_baseline": "write the baseline files of the selected tests",
}
_NUMBERS = {"seed": int, "timeout": float, "threads": int, "max_folds": int}


def _flag(name: str) -> str:
    return f"--mlexp-{name.replace('_', '-')}"


def add(parser: pytest.Parser) -> None:
    group = parser.getgroup("mlexp", "machine-learning experiments")
    group.addoption("--mlexp", action="store_true", help="run the experiments")
    for name, (metavar, text) in _WITH_INI_KEY.items():
        group.addoption(_flag(name), metavar=metavar, help=text)
        parser.addini(f"mlexp_{name}", text)
    parser.addini("mlexp_store_targets", "store the datasets' targets too", "bool", default=False)
    for name, text in _SWITCHES.items():
        group.addoption(_flag(name), action="store_true", help=text)
    group.addoption(
        "--mlexp-report",
        metavar="FILE",
        action="append",
        help="write a report as .html, .md or .json; may be given more than once",
    )
    group.addoption(
        "--mlexp-base",
        metavar="REF",
        help="have no_regression compare with this git revision's model, fitted on today's data",
    )
    group.addoption(
        "--mlexp-fold",
        metavar="ALGORITHM/DATASET/REPEAT/FOLD",
        help="open the debugger just before this fold's fit",
    )


def refuse_without_mlexp(config: pytest.Config) -> None:
    """A run that asks for experiments' output and then skips them must not be green."""
    for name in (*_SWITCHES, "report", "base", "fold"):
        if config.getoption(f"mlexp_{name}"):
            raise pytest.UsageError(f"{_flag(name)} needs --mlexp, which runs the experiments.")


def check_gate(config: pytest.Config) -> None:
    """Refuse the options that would quietly turn the regression gate off."""
    update, base = _flag("update_baseline"), config.getoption("mlexp_base")
    if update in config.getini("addopts"):
        raise UsageError(
            f"{update} in addopts would accept every drop, in every run. Remove it, and give it "
            "on the command line when a change is intended."
        )
    if base == "":  # as from a variable that is not set
        raise UsageError("--mlexp-base is empty. Give a git revision, such as origin/main.")
    if base and config.getoption("mlexp_update_baseline"):
        raise UsageError(f"--mlexp-base uses no baseline file. Give it or {update}, not both.")


def read_settings(config: pytest.Config) -> Settings:
    from pytest_mlexp.spec.settings import Settings

    values: dict[str, Any] = {}
    for name, convert in _NUMBERS.items():
        text = _option_or_ini(config, name)
        if name == "seed" and text == "random":
            values[name] = secrets.randbelow(2**31)
        elif text:
            try:
                values[name] = convert(text)
            except ValueError:
                meaning = _WITH_INI_KEY[name][1]
                raise UsageError(f"{_flag(name)} cannot be {text!r}. It is {meaning}.") from None
    return Settings(
        run=unique_key(),
        fresh=config.getoption("mlexp_fresh"),
        stop_early=config.getoption("mlexp_stop_early"),
        all_folds=config.getoption("mlexp_all_folds"),
        store_targets=config.getini("mlexp_store_targets"),
        under_pytest=True,
        dask=_option_or_ini(config, "dask") or None,
        debug_fold=config.getoption("mlexp_fold"),
        **values,
    )


def database(config: pytest.Config) -> str:
    """Return a URL or a path. An option's path is from the working folder, others the rootdir."""
    from pytest_mlexp.records import DEFAULT_DATABASE

    location = _option_or_ini(config, "db") or DEFAULT_DATABASE
    if "://" in location:
        return location
    base = config.invocation_params.dir if config.getoption("mlexp_db") else config.rootpath
    return str(base / Path(location).expanduser())


def reports(config: pytest.Config) -> list[Path]:
    names = config.getoption("mlexp_report") or []
    return [config.invocation_params.dir / Path(name).expanduser() for name in names]


def _option_or_ini(config: pytest.Config, name: str) -> str:
    return config.getoption(f"mlexp_{name}") or str(config.getini(f"mlexp_{name}"))
