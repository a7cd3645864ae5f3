"""The commands that are printed for users to paste."""

import json
import ntpath
import os
import re
import shlex
import subprocess
import sys
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest

from pytest_mlexp import words
from pytest_mlexp.plugin import commands

AWKWARD = [
    "test_a.py::test_b[x y]",
    "a&b|c>d",
    "it's",
    'say "a&b"',
    "%PATH% $HOME `id` !x",
    "C:\\my data\\",
    'back\\"slash\\%',
    "",
]


def test_this_systems_shell_hands_each_argument_on_unchanged():
    program = [sys.executable, "-S", "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
    echoed = subprocess.check_output(words.command_line([*program, *AWKWARD]), shell=True)

    assert json.loads(echoed) == AWKWARD


def test_windows_gets_no_single_quotes(monkeypatch):
    monkeypatch.setattr(words, "sys", SimpleNamespace(platform="win32"))

    line = words.command_line(["pytest", "-k", "a or $b", "--data=C:\\x\\", "5%"])
    assert line == r'pytest -k "a or $b" "--data=C:\x\\" "5"^%""'


@pytest.mark.parametrize(
    ("path", "expected"),
    [("C:/work/tests/test_a.py", "tests/test_a.py"), ("D:/test_a.py", "D:/test_a.py")],
)
def test_a_path_on_another_drive_stays_absolute(monkeypatch, path, expected):
    monkeypatch.setattr(commands, "os", SimpleNamespace(path=ntpath))
    monkeypatch.setattr(commands, "Path", PureWindowsPath)

    assert commands.relative(PureWindowsPath(path), PureWindowsPath("C:/work")) == expected


@pytest.mark.skipif(os.name == "nt", reason="reads the command as a POSIX shell does")
def test_the_rerun_command_gives_the_projects_options_the_same_values(project):
    project.write(
        "conftest.py",
        """
        def pytest_addoption(parser):
            group = parser.getgroup("study")
            group.addoption("--sizes", nargs="+", type=int)
            group.addoption("--range", nargs=2, type=float)
            group.addoption("-L", "--level", action="count")
            parser.addoption("--tag", action="append")
            parser.addoption("--no-scaling", dest="scaling", action="store_false")
        """,
    )
    project.write(
        "test_options.py",
        """
        def test_it(mlexp, pytestconfig):
            names = ["sizes", "range", "level", "tag", "scaling"]
            print("values:", [pytestconfig.getoption(name) for name in names])
            assert mlexp.trials(lambda rng: {"x": rng.random()}, repeats=8).at_least(5)
        """,
    )
    typed = "--sizes 1 2 --range -1 .5 -LL -q -L --tag 'a b' --tag=c --no-scaling"
    first = project.run(*shlex.split(typed))
    again = project.run(*shlex.split(re.search(r"rerun: pytest (.*)", first.output)[1]))

    expected = "values: [[1, 2], [-1.0, 0.5], 3, ['a b', 'c'], False]"
    assert expected in first.output
    assert expected in again.output
