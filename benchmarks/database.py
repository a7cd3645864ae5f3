"""The results database at a million folds: the cost of writing, and of reading through `mlexp`.

    python benchmarks/database.py [--folds N] [--folder FOLDER] [--only-join]

The folds are synthetic: 100 to an experiment, each with one score and 100 bytes of predictions,
all in one run. A second database has their scores alone, in runs of 10,000 folds, which are then
joined. The exit status is 1 if a target is missed.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_mlexp.hashing import digest
from pytest_mlexp.records import Design, ExperimentRecord, Fold, MetricSpec, Run, Split, Use
from pytest_mlexp.store import Store

SPLITS = 100
ALGORITHMS = 20
STRETCH = 10_000  # folds over which the cost of writing is averaged
ACCURACY = MetricSpec(key=digest("accuracy"), name="accuracy")

SMALL_TEST = """
from pytest_mlexp import Dataset
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

def test_learns(mlexp):
    iris = Dataset.from_sklearn("iris")
    assert mlexp.evaluate(GaussianNB(), iris).beats(mlexp.evaluate(DummyClassifier(), iris))
"""

JOIN = """
import resource, sys, time
started = time.perf_counter()
from pytest_mlexp import Lab
results = Lab(sys.argv[1]).results(run="all")
results.table()
usage = resource.getrusage(resource.RUSAGE_SELF)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
wall = time.perf_counter() - started
print(sum(map(len, results.values())), wall, time.process_time(), megabytes)
"""

FILTERED = "select avg(value) from scores where algorithm = 'a3' and dataset = 'd2'"
AGGREGATE = "select algorithm, avg(value) from {} where metric = 'accuracy' group by algorithm"
COMMANDS = {  # with the seconds allowed
    "mlexp runs": (["runs"], 1),
    "mlexp show": (["show"], 1),
    "filtered query": (["query", FILTERED], 1),
    "aggregate over scores": (["query", AGGREGATE.format("scores")], 5),
    "aggregate over all_scores": (["query", AGGREGATE.format("all_scores")], 5),
}


def design_of(dataset):
    splits = tuple(
        Split(digest(dataset, n), digest(n, dataset), *divmod(n, 10), 900, 100)
        for n in range(SPLITS)
    )
    return Design(key=digest("design", dataset), kind="kfold", splits=splits, rows=1000)


def records_of(number, design, run, rng):
    dataset, algorithm = divmod(number, ALGORITHMS)
    experiment = ExperimentRecord(
        key=digest(number),
        algorithm=f"a{algorithm}",
        algorithm_key=digest("algorithm", algorithm),
        dataset=f"d{dataset}",
        dataset_key=digest("dataset", dataset),
        factors={},
        seed=0,
        ingredients={"data": digest(dataset), **{f"parameter:p{n}": str(n) for n in range(40)}},
    )
    values = tuple(rng.random() for _ in design.splits)
    rest = ("", run.key, 0.01, 0.001, (40, 5, 50, 5), "", "predict", rng.randbytes(100))
    for split, value in zip(design.splits, values, strict=True):
        yield Fold(experiment.key, split, *rest, {ACCURACY.key: value})
    yield Use(
        test="test_big.py::test_big",
        evaluation="big",
        call="evaluate",
        experiment=experiment,
        origin=experiment.dataset_key,
        design=design,
        metric=ACCURACY,
        position=0,
        values=values,
    )


def run_of(number):
    return Run(
        key=digest("run", number),
        seed=0,
        git_commit=None,
        git_dirty=None,
        python=sys.version.split()[0],
        machine="benchmark",
        packages={},
        arguments=None,
    )


def batches_of(start, run, rng):
    """Return the records of each experiment in a stretch of folds."""
    numbers = range(start // SPLITS, (start + STRETCH) // SPLITS)
    designs = {d: design_of(d) for d in {number // ALGORITHMS for number in numbers}}
    return [list(records_of(n, designs[n // ALGORITHMS], run, rng)) for n in numbers]


def fill(path, folds):
    """Write the folds, and return the wall and CPU milliseconds a fold for each stretch."""
    run, rng, costs = run_of(0), random.Random(0), []
    with Store(path) as store:
        store.start_run(run)
        for start in range(0, folds, STRETCH):
            batches = batches_of(start, run, rng)
            wall, cpu = time.perf_counter(), time.process_time()
            for batch in batches:
                store.add(batch)
            store.flush()
            spent = (time.perf_counter() - wall, time.process_time() - cpu)
            costs.append([1000 * seconds / STRETCH for seconds in spent])
        store.finish_run("finished")
    return costs


def seconds(arguments, folder):
    start = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def small_runs(folder, database):
    """Return the median seconds of a small test run on a new database, and on the large one."""
    (folder / "test_small.py").write_text(SMALL_TEST)
    times = []
    for seed in range(6):  # a new seed each time, so that every fold is fitted
        run = ["pytest", "--mlexp", f"--mlexp-seed={seed}"]
        paths = (folder / f"empty-{seed}.db", database)
        times.append([seconds([*run, f"--mlexp-db={path}"], folder) for path in paths])
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def measure_join(folder, folds):
    """Yield the cost of reading all runs as one table, in a new process with its imports."""
    database, rng = folder / "runs.db", random.Random(0)
    with Store(database) as store:
        for start in range(0, folds, STRETCH):
            store.start_run(run := run_of(start))
            store.add(batch[-1] for batch in batches_of(start, run, rng))
            store.finish_run("finished")
    output = subprocess.check_output([sys.executable, "-c", JOIN, database])
    joined, wall, cpu, megabytes = map(float, output.split())
    assert joined == folds
    yield f"joining {folds // STRETCH} runs", wall, "s", 10
    yield "  of which CPU", cpu, "s", None
    yield "  peak memory", megabytes, "MB", 1000


def measure(folder, folds):
    """Yield each figure's name, value, unit and limit."""
    database = folder / "results.db"
    costs = fill(database, folds)
    for name, part in (("first", costs[:1]), ("last", costs[-10:])):
        wall, cpu = map(statistics.mean, zip(*part, strict=True))
        yield f"writing the {name} {len(part) * STRETCH:,} folds", wall, "ms a fold", 0.06
        yield "  of which CPU", cpu, "ms a fold", None
    yield "file size", database.stat().st_size / folds, "bytes a fold", None
    for name, (arguments, limit) in COMMANDS.items():
        command = ["pytest_mlexp", *arguments, "--db", database]
        yield name, statistics.median(seconds(command, folder) for _ in range(3)), "s", limit
    empty, large = small_runs(folder, database)
    yield "small test run, new database", empty, "s", None
    yield "small test run, large database", large, "s", 1.1 * empty  # a tenth is for noise
    yield from measure_join(folder, folds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=1_000_000, help=f"a multiple of {STRETCH}")
    parser.add_argument("--folder", help="where to put the database; it takes about 0.4 GB")
    parser.add_argument("--only-join", action="store_true", help="measure only the join")
    options = parser.parse_args()
    figures = measure_join if options.only_join else measure
    missed = False
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for name, value, unit, limit in figures(Path(folder).resolve(), options.folds):
            over = limit is not None and value > limit
            missed |= over
            target = "" if limit is None else f"target {limit:.3g}{', MISSED' if over else ''}"
            print(f"{name:34}{value:8.3g} {unit:14}{target}".rstrip(), flush=True)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
