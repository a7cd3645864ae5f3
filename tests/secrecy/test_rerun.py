import re
import shlex

from tests.project import Project


def test_the_rerun_command_gives_the_projects_options_the_same_values(tmp_path):
    project = Project(tmp_path)
    project.write("pytest.ini", "[pytest]\naddopts = -p local --tag=always\npythonpath = .")
    project.write(
        "local.py",
        """
        def pytest_addoption(parser, pluginmanager):
            parser.getgroup("local").addoption("--shape", nargs=2, type=int)
            parser.addini("unused", "")
        """,
    )
    project.write(
        "conftest.py",
        """
        import argparse

        def pytest_addoption(parser):
            group = parser.getgroup("study")
            group.addoption("-E", "--effort", action="count", default=0)
            group.addoption("--sizes", type=lambda text: [int(n) for n in text.split(",")])
            parser.addoption("--layers", nargs="+", action="append")
            parser.addoption("--tag", action="append")
            parser.addoption("--scale", action=argparse.BooleanOptionalAction, default=True)
            parser.addoption("--cache", nargs="?", const="here")
            parser.addoption("--home")
        """,
    )
    project.write(
        "test_it.py",
        """
        def test_it(mlexp, pytestconfig):
            names = "shape effort sizes layers tag scale cache home".split()
            print("options:", [pytestconfig.getoption(name) for name in names])
            assert mlexp.trials(lambda rng: {"x": rng.random()}, repeats=9).at_least(5)
        """,
    )
    typed = "-x -EE --shape 3 -4 --sizes 1,2 --layers a b --cache --layers c --tag=-x --no-scale"
    variables = {"STUDY": "/opt/study"}
    first = project.run("-n1", *typed.split(), "--home", "/opt/study/a b", env=variables)
    command = shlex.split(re.search(r"rerun: (pytest .*)", first.output)[1])
    again = project.run(*command[2:], env=variables)

    values = [[3, -4], 2, [1, 2], [["a", "b"], ["c"]], ["always", "-x"], False, "here"]
    for run in (first, again):
        assert f"options: {[*values, '/opt/study/a b']}" in run.output
    assert not {"-x", "-n=1", "-p=xdist.plugin"} & set(command)
