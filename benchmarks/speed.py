"""Time each workload against the peer, as whole processes on two cores, from an empty database.

python benchmarks/speed.py --targets [WORKLOAD ...] [--rounds N]
python benchmarks/speed.py [WORKLOAD ...] [--rounds N] [--uci FOLDER]
                           [--interfaces] [--by-hand] [--one-worker]
"""

import argparse
import json
import pickle
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import suites
from harness import PYTEST, empty_database, introduce, project, timed
from tables import DATA

HERE = Path(__file__).parent
COLLECT = [*PYTEST, "test_one.py", "--collect-only"]
RERUNS = 5
PEER, TWO, EARLY = "the peer", "pytest -n2", "stopping early"


class Side(NamedTuple):
    """A command to time, and what must be true of the folder when it has run."""

    command: list[str]
    check: Callable[[Path], None] | None = None


class Target(NamedTuple):
    """A workload as people write it, with no flags. The peer fits 10 x 10 folds."""

    same: str  # what both sides arrive at: the "verdict", or all the "scores"
    file: str
    goal: float  # for the peer's time over ours
    every: int = 1  # of the workload's tables, to keep the run short


TARGETS = {
    "boosting": Target("verdict", "test_claim.py", 3.5),
    "dummies": Target("verdict", "test_dummies.py", 7),
    "gate": Target("verdict", "test_gate.py", 5),
    "forests": Target("scores", "test_marked.py", 2.2, every=2),
    "pipelines": Target("scores", "test_marked.py", 2.8),
    "rounds": Target("scores", "test_marked.py", 2.2),
    "probabilities": Target("scores", "test_one.py", 0.9, every=2),
}
GOAL_AFTER_A_CHANGE = 3
ONLY_TARGETS = ("dummies", "gate", "rounds")


def check_scores(folder, *, complete=True):
    ours = defaultdict(list)
    with closing(sqlite3.connect(folder / ".mlexp/results.db")) as connection:
        sql = "SELECT algorithm, dataset, metric, value FROM scores ORDER BY repeat, fold"
        for *key, value in connection.execute(sql):
            ours[tuple(key)].append(value)
    for key, scores in pickle.loads((folder / "peer.pickle").read_bytes()).items():
        drawn = len(scores) if complete else max(1, len(ours[key]))
        np.testing.assert_allclose(ours[key], scores[:drawn], rtol=1e-9, err_msg=str(key))


def plugin(file, *flags, check=check_scores):
    return Side([*PYTEST, file, "--mlexp", *flags], check)


THE_PEER = Side([sys.executable, "peer.py"])


@contextmanager
def prepared(name, data, repeats=None):
    """Make a project that holds one workload. `repeats` replaces its own splits."""
    files = {file: (HERE / file).read_text() for file in ("workloads.py", "peer.py")}
    files["chosen.json"] = json.dumps([name, repeats])
    with project(files | suites.FILES) as folder:
        (folder / "data.pickle").write_bytes(pickle.dumps(data))
        timed(COLLECT, folder)  # compiles the files, and reads the libraries from the disk
        yield folder


def race(folder, sides, rounds):
    """Return each side's times. They take turns, so that a drift in speed meets all alike."""
    seconds = defaultdict(list)
    for _ in range(rounds):
        for what, side in sides.items():
            empty_database(folder)
            seconds[what].append(timed(side.command, folder)[0])
            if side.check:
                side.check(folder)
    return seconds


def spread(times):
    return f"{np.median(times):.1f} s ({min(times):.1f} to {max(times):.1f})"


def measure_target(name, options):
    target = TARGETS[name]
    data = dict(list(DATA[name](options.uci).items())[:: target.every])
    # A claim that does not hold ends pytest with an error, and this script with it.
    ours = plugin(target.file, "-n2", check=check_scores if target.same == "scores" else None)
    with prepared(name, data, repeats=10) as folder:
        if name == "gate":
            timed([*ours.command, "--mlexp-update-baseline"], folder)
        seconds = race(folder, {PEER: THE_PEER, TWO: ours}, options.rounds)
        report_target(f"{name}, the same {target.same}", seconds, target.goal)
        if name == "gate":
            (folder / target.file).write_text(suites.FILES[target.file] + suites.HARMLESS_CHANGE)
            seconds |= race(folder, {TWO: ours}, options.rounds)
            report_target("gate after a change, the same verdict", seconds, GOAL_AFTER_A_CHANGE)


def report_target(title, seconds, goal):
    ratio = np.median(seconds[PEER]) / np.median(seconds[TWO])
    times = f"the peer {spread(seconds[PEER])}, ours {spread(seconds[TWO])}"
    print(f"{title}: {ratio:.2f}x (goal {goal}x); {times}", flush=True)


def sides_of(name, options):
    sides = {PEER: THE_PEER, TWO: plugin("test_one.py", "-n2")}
    if options.interfaces:
        sides["the marker, -n2"] = plugin("test_marked.py", "-n2")
        sides["Lab(workers=2)"] = Side([sys.executable, "script.py"], check_scores)
    if options.one_worker:
        sides["pytest -n1"] = plugin("test_one.py", "-n1")
    if name == "boosting":
        check = partial(check_scores, complete=False)
        sides[EARLY] = plugin("test_one.py", "-n2", "--mlexp-stop-early", check=check)
        if options.by_hand:
            sides["a hand-written test, -n2"] = Side([*PYTEST, "test_by_hand.py", "-n2"])
    return sides


def measure(name, options):
    print(name, flush=True)
    sides, again = sides_of(name, options), {}

    def check_and_rerun(what, side, folder):
        side.check(folder)
        if what not in again:
            again[what] = reruns(folder, [word for word in side.command if word != "-n2"])

    for what in sides.keys() & {TWO, EARLY}:
        sides[what] = sides[what]._replace(check=partial(check_and_rerun, what, sides[what]))
    with prepared(name, DATA[name](options.uci)) as folder:
        report(race(folder, sides, options.rounds), again)


def report(seconds, again):
    peer, two = np.median(seconds[PEER]), np.median(seconds[TWO])
    for what, times in seconds.items():
        median = np.median(times)
        print(
            f"  {what}: {spread(times)}; the peer takes {peer / median:.2f}x that, "
            f"and it takes {median / two:.2f}x {TWO}"
        )
        if what in again:
            print(f"    {again[what]}")
    print("  the scores agree", flush=True)


def reruns(folder, command):
    """Take turns, so that a drift in the machine's speed meets all three alike."""
    commands = [COLLECT, command, [*command, "-n2"]]
    rounds = [[timed(each, folder)[0] for each in commands] for _ in range(RERUNS)]
    collect, alone, parallel = np.median(rounds, axis=0)
    return (
        f"an unchanged rerun takes {alone / collect:.2f}x --collect-only ({collect:.2f} s), "
        f"and {parallel / collect:.2f}x with -n2"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(DATA))
    parser.add_argument("--targets", action="store_true", help="time tests with no flags")
    parser.add_argument("--uci", type=Path, help="take the 12 tables from these ARFF files")
    parser.add_argument("--interfaces", action="store_true", help="also time the marker and a Lab")
    parser.add_argument("--by-hand", action="store_true", help="also time a plain pytest test")
    parser.add_argument("--one-worker", action="store_true", help="also time it with -n1")
    parser.add_argument("--rounds", type=int, default=1, help="give medians of this many runs")
    options = parser.parse_args()
    introduce()
    if options.targets:
        for name in options.workloads or TARGETS:
            measure_target(name, options)
    else:
        for name in options.workloads or [name for name in DATA if name not in ONLY_TARGETS]:
            measure(name, options)


if __name__ == "__main__":
    main()
