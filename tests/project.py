"""A throwaway project in which real pytest processes run."""

import os
import re
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Run:
    code: int
    output: str

    @property
    def counts(self):
        """The fitted and the reused folds of the closing line."""
        found = re.search(r"mlexp: \d+ folds \((\d+) fitted, (\d+) reused\)", self.output)
        assert found, self.output
        return int(found[1]), int(found[2])

    @property
    def outcomes(self):
        """Each test's outcome, such as PASSED, by the last part of its id."""
        found = re.findall(r"^(PASSED|FAILED|ERROR) \S+?::(\S+)", self.output, re.MULTILINE)
        return {name: outcome for outcome, name in found}


class Project:
    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.write("pytest.ini", "[pytest]\n")

    @property
    def database(self):
        return self.path / ".mlexp" / "results.db"

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return file

    @staticmethod
    def environment():
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")},
            # Other plugins would only slow each start.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": "-p pytest_mlexp.plugin -p xdist.plugin",
            # An edit within a second of a run must not meet stale bytecode.
            "PYTHONDONTWRITEBYTECODE": "1",
            "COLUMNS": "200",
        }

    def start(self, *arguments, env=None, mlexp=True, listing=True, **options):
        """Start `pytest --mlexp` with these arguments, and return the process."""
        flags = ["-rA"] * listing + ["--mlexp"] * mlexp
        return subprocess.Popen(
            [sys.executable, "-m", "pytest", *flags, *map(str, arguments)],
            cwd=self.path,
            env={**self.environment(), **(env or {})},
            **{
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.STDOUT,
                "text": True,
                **options,
            },
        )

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    @staticmethod
    def finish(process, text=None):
        try:
            output, _ = process.communicate(text, timeout=300)
        finally:
            process.kill()
        return Run(process.returncode, output)

    def query(self, sql, *parameters, database=None):
        with closing(sqlite3.connect(self.path / (database or self.database))) as connection:
            return connection.execute(sql, parameters).fetchall()

    def scores(self, database=None):
        """The newest run's scores, by algorithm, dataset, repeat, fold and metric."""
        sql = """SELECT algorithm, dataset, repeat, fold, metric, value FROM scores
                 WHERE run_id = (SELECT max(run_id) FROM runs)"""
        return {row[:-1]: row[-1] for row in self.query(sql, database=database)}
