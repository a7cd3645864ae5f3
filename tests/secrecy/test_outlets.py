"""Secrets and cells go in by every way, and are looked for in everything that comes out."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from pytest_mlexp import Dataset, FoldError, Lab, secrecy
from pytest_mlexp.fit.job import FitFailed, Job
from pytest_mlexp.schedule import transport as parcels
from tests.project import Project

STUDY = """
    import os, warnings
    import pytest
    from sklearn.datasets import load_iris
    from sklearn.naive_bayes import GaussianNB
    from pytest_mlexp import Dataset, Parameter, Space

    def load(**arguments):
        return load_iris(return_X_y=True)

    def refuse(password):
        raise OSError(f"{password} is wrong")

    class Remote(GaussianNB):
        def __init__(self, api_key=None, server=None, fail=False):
            super().__init__()
            self.api_key, self.server, self.fail = api_key, server, fail

        def fit(self, X, y):
            warnings.warn(f"Sending {self.api_key} to {self.server}")
            if self.fail:
                raise OSError(f"Refused {self.api_key} and {os.environ['VENDOR_TOKEN']}")
            return super().fit(X, y)

    DATA = Dataset.from_function(load, url="mysql://me:hush-1a@db/x", key="species")

    @pytest.mark.mlexp(algorithms={"https://m?token=hush-2a": Remote("hush-3a")}, datasets=[DATA])
    def test_gate(mlexp, algorithm, dataset):
        servers = Parameter("server", ["https://a:hush-4a@m", "https://a:hush-4b@m"])
        results = mlexp.evaluate(algorithm, dataset, cv=3, factors=[servers])
        assert results.no_regression(margin=0.1)

    @pytest.mark.parametrize("password", ["hush-5a", "hush-5b"])
    def test_refuted(mlexp, password, pytestconfig):
        print("connecting with", pytestconfig.getoption("licence_key"))
        assert mlexp.evaluate(Remote(password), DATA, cv=3).at_least(0.9999)

    def test_failing_fit(mlexp):
        mlexp.evaluate(Remote("hush-6a", fail=True), DATA, cv=3)

    def test_failing_loader(mlexp):
        mlexp.evaluate(GaussianNB(), Dataset.from_function(refuse, password="hush-7a", name="n"))

    def test_sweep(mlexp):
        models = {"remote": Space(Remote(), api_key=["hush-8a", "hush-8b"], fail=[False, True])}
        data = [Space(load, token=["hush-9a", "hush-9b"]), Space(refuse, password="hush-0a")]
        assert len(mlexp.sweep(models, data, samples=12, cv=2).failed)
"""


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_no_outlet_shows_a_secret(tmp_path, workers):
    project = Project(tmp_path)
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--licence-key')")
    project.write("test_study.py", STUDY)
    options = [workers, "-vl", "--licence-key=hush-option", "--junitxml=junit.xml"]
    options += [f"--mlexp-report=report.{kind}" for kind in ("html", "md", "json")]
    run = project.run(*options, "--mlexp-update-baseline", env={"VENDOR_TOKEN": "hush-variable"})

    assert "4 failed, 2 passed" in run.output
    assert "key='species'" in run.output
    outlets = {"terminal": run.output.encode()}
    for arguments in (["runs"], ["show", "1"], ["export", "-o", "scores.csv"]):
        command = [sys.executable, "-m", "pytest_mlexp", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
        outlets[arguments[0]] = done.stdout + done.stderr
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".py"]
    outlets |= {path.name: path.read_bytes() for path in written}
    assert {"results.db", "test_study.baseline.jsonl", "report.html", "junit.xml"} < set(outlets)
    leaks = [
        (name, line[:300])
        for name, content in outlets.items()
        for line in content.splitlines()
        if b"hush-" in line
    ]
    assert leaks == []


def load(**arguments):
    return np.arange(24.0).reshape(12, 2), [0, 1] * 6


def test_a_spool_holds_no_secret(tmp_path):
    with Lab(db=tmp_path / "results.db") as lab:
        lab.evaluate(GaussianNB(), Dataset.from_function(load), cv=2)
        lab.query("SELECT * FROM runs")
        with closing(sqlite3.connect(tmp_path / "results.db")) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM runs").fetchall()
            lab.evaluate(GaussianNB(), Dataset.from_function(load, token="hush-spool"), cv=2)
            lab.query("SELECT * FROM runs")
            # Reading the files in this process would release SQLite's locks on them.
            copy = "import sys, glob; [print(open(f, 'rb').read()) for f in glob.glob('*-run-*')]"
            spooled = subprocess.check_output([sys.executable, "-c", copy], cwd=tmp_path)

    assert b"load(token=<hidden " in spooled
    assert b"hush-" not in spooled


def test_a_long_name_is_cut_after_its_secret_is_hidden():
    names = {
        Dataset.from_function(load, address=f"mysql://me:hush{'x' * 90}{end}@db").name
        for end in "ab"
    }
    assert len(names) == 2
    assert not any("hush" in name for name in names)


class Complaining(DummyClassifier):
    def __init__(self, about=None):
        self.about = about

    def fit(self, X, y):
        raise ValueError(f"Cannot use 'depth' 12 with {self.about(X)}")


class Refused(DummyClassifier):
    def __init__(self, headers=None):
        self.headers = headers

    def fit(self, X, y):
        raise OSError(f"{self.headers['X-Api-Key']} has expired")


def test_a_process_that_fits_anothers_job_masks_its_secrets(lab, tmp_path, monkeypatch):
    fit, calls = Job.fit, []

    def spy(job, tasks, deliver):
        calls.append((job, tasks))
        fit(job, tasks, deliver)

    monkeypatch.setattr(Job, "fit", spy)
    model = VotingClassifier([("remote", make_pipeline(Refused({"X-Api-Key": "hush-parcel"})))])
    with pytest.raises(FoldError, match=r"\*\*\* has expired"):
        lab.evaluate(model, Dataset.from_function(load), cv=2)
    job, tasks = calls[0]
    names = parcels.Transport(None, tmp_path).send(job, "job")
    monkeypatch.setattr(secrecy, "_met", set())  # as in a process that never saw the test

    with pytest.raises(FitFailed) as failed:
        fit(parcels.Transport(None, tmp_path).receive(names), tasks, print)
    assert "OSError: *** has expired" in failed.value.failure().message


PEOPLE = pd.DataFrame(
    {
        "who": [f"Person\tNo{n}" for n in range(12)],
        "code": pd.Categorical(["Qx", "Qy"] * 6),
        "pay": np.linspace(73100.25, 73199.5, 12),
        "born": pd.date_range("1961-03-01", periods=12),
    }
)


@pytest.mark.parametrize(
    ("X", "about", "cell"),
    [
        (PEOPLE, lambda X: X.who.iloc[0], "Person"),
        (PEOPLE, lambda X: X.iloc[0].tolist()[:2], "Q"),
        (PEOPLE, lambda X: X.who.tolist(), "Person"),
        (PEOPLE, lambda X: X.pay.iloc[0], "731"),
        (PEOPLE, lambda X: X.born.iloc[0], "1961"),
        (PEOPLE[["pay", "pay"]].to_numpy(), lambda X: X[0], "731"),
        (PEOPLE.who.tolist(), lambda X: X[0], "Person"),
    ],
)
def test_a_stored_failure_holds_no_cell(tmp_path, X, about, cell):
    data = Dataset(X, [0, 0, 1, 1] * 3, name="staff", allow="shuffled_dates")
    with Lab(db=tmp_path / "results.db") as lab:
        with pytest.raises(FoldError, match=cell):  # whoever has the data may see it
            lab.evaluate(Complaining(about), data, cv=2)
        [message] = lab.query("SELECT message FROM failures").message

    frames, _, last = message.partition("\nValueError: ")
    assert "raise ValueError(" in frames
    assert last.startswith("Cannot use 'depth' 12 with ")
    assert cell not in last
