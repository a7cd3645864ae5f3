"""What a paper's appendix says of a run, so that others can repeat it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pytest_mlexp.analysis.typesetting import Figures, Sheet
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import POINT, AlgorithmRecord, Use
from pytest_mlexp.report.sections import Entry, Section
from pytest_mlexp.store import RunRow, Store
from pytest_mlexp.words import counted

MOST_VERSIONS = 12  # of one name; a sweep may have thousands
MOST_LEVELS = 12
CHECKSUM = 8
_COUNTS = {"rows": "n_rows", "features": "n_features", "classes": "n_classes"}
_SPLITS = {"random": "random split", "time": "split", "trials": "independent trial"}


def gather_appendix(store: Store, run: RunRow) -> list[Section]:
    everything = store.uses(run.run_id)
    uses = [use for use in everything if use.error is None]
    if not uses:
        raise UsageError(f"Run {run.run_id} used no scores. `mlexp runs` shows which runs did.")
    failed = {use.experiment.key for use in everything if use.error}
    sections = [
        _data(store, uses),
        _splits(uses, len(failed)),
        _algorithms(store, uses),
        _factors(uses),
        _environment(run, uses),
        _reproduction(run, uses),
    ]
    return [section for section in sections if section.entries or section.table]


def _dataset(use: Use) -> str:
    """Return the dataset's name. A sweep's draws go by the generator behind them."""
    experiment = use.experiment
    return experiment.dataset.removesuffix(f"#{experiment.factors.get(POINT)}")


def _data(store: Store, uses: Sequence[Use]) -> Section:
    # A row for each content, but one for all of a sweep's draws from a generator.
    groups: dict[tuple[str, str], set[str]] = defaultdict(set)
    for use in uses:
        if key := use.experiment.dataset_key:
            is_draw = _dataset(use) != use.experiment.dataset
            groups[_dataset(use), "" if is_draw else key].add(key)
    records = store.datasets(key for keys in groups.values() for key in keys)
    rows: list[list[str | Figures]] = []
    for (name, key), keys in groups.items():
        described = [records[each].characteristics for each in keys if each in records]
        counts = [_span(one.get(field) for one in described) for field in _COUNTS.values()]
        missing = _span((one.get("missing_share") for one in described), ".1%")
        rows.append([name, *counts, missing, key[:CHECKSUM] or counted(len(keys), "draw")])
    headings = ["dataset", *_COUNTS, "missing", "checksum"]
    return Section("Data", table=Sheet(headings, rows, sides="lrrrrl") if rows else None)


def _splits(uses: Sequence[Use], failed: int) -> Section:
    designs: dict[str, list[Use]] = defaultdict(list)
    for use in uses:
        designs[_design(use)].append(use)
    entries = []
    # The commonest design comes last, and needs no list of its datasets.
    commonest = max(designs, key=lambda design: len(designs[design]))
    designs[commonest] = designs.pop(commonest)
    for design, members in designs.items():
        names = _listed(map(_dataset, members))
        others = {_dataset(use) for own in designs.values() if own is not members for use in own}
        if design == commonest and others.isdisjoint(map(_dataset, members)):
            names = "All other experiments" if others else "All experiments"
        used = [len(use.values) for use in members]
        if any(len(use.values) < len(use.design.splits) for use in members):
            design += f" Fitting stopped early: the scores rest on {_span(used)} folds."
        entries.append(Entry(names or "Trials", design))
    metrics = (use.metric.name + " (pooled over each repeat)" * use.basis.pooled for use in uses)
    entries.append(Entry("Metrics", _listed(metrics)))
    if failed:
        entries.append(Entry("Left out", f"{counted(failed, 'failed point')} of sweeps."))
    return Section("Splits and metrics", entries)


def _design(use: Use) -> str:
    design = use.design
    splits = design.splits[: len(design.splits) // design.seeds]
    trained, tested = sum(x.n_train for x in splits), sum(x.n_test for x in splits)
    if design.kind == "kfold":
        repeats = len({split.repeat for split in splits})
        words = f"{len(splits) // repeats}-fold cross-validation"
        words += f", repeated {repeats} times" * (repeats > 1)
    elif design.kind == "holdout" and not trained:
        words = "Models that were fitted already, scored on all rows"
    else:
        words = counted(len(splits), _SPLITS.get(design.kind, "split"))
        words += " in the order of time" * (design.kind == "time")
        if design.kind != "trials":
            words += f", with {tested / (trained + tested):.0%} of the rows in the test part"
    words += ", keeping groups whole" * design.grouped
    return words + f", each under {design.seeds} model seeds" * (design.seeds > 1) + "."


def _algorithms(store: Store, uses: Sequence[Use]) -> Section:
    records = store.algorithms(use.experiment.algorithm_key for use in uses)
    # By name and call: the uses behind them.
    versions: dict[str, dict[str, list[Use]]] = defaultdict(lambda: defaultdict(list))
    for use in uses:
        if record := records.get(use.experiment.algorithm_key):
            versions[use.experiment.algorithm][_call(record)].append(use)
    entries = []
    for name, own in versions.items():
        places = {call: _listed(map(_dataset, members)) for call, members in own.items()}
        by_dataset = len(set(places.values())) > 1
        entries += [
            Entry(f"{name} on {place}" if by_dataset else name, call, is_code=True)
            for call, place in list(places.items())[:MOST_VERSIONS]
        ]
        if (rest := len(own) - MOST_VERSIONS) > 0:
            entries.append(Entry(name, f"And {rest:,} more, in the database's parameters."))
    preface = "Settings that are not shown have the defaults of the versions below."
    return Section("Algorithms", entries, preface=preface)


def _call(algorithm: AlgorithmRecord) -> str:
    if algorithm.description:
        return algorithm.description
    # An older database does not know which settings are defaults.
    settings = ", ".join(f"{name}={value!r}" for name, value in algorithm.parameters.items())
    return f"{algorithm.estimator}({settings})"


def _factors(uses: Sequence[Use]) -> Section:
    levels: dict[str, dict[object, None]] = defaultdict(dict)
    for use in uses:
        for name, level in use.experiment.factors.items():
            levels[name][level] = None
    entries = []
    for name, own in levels.items():
        numbers = [level for level in own if isinstance(level, int | float)]
        if name == POINT:
            entries.append(Entry("Sweeps", f"Up to {counted(len(own), 'random point')} each."))
        elif len(own) == len(numbers) > MOST_LEVELS:
            entries.append(Entry(name, f"{len(own):,} values from {_span(numbers, '.4g')}"))
        else:
            entries.append(Entry(name, _listed(map(str, own))))
    return Section("Factors", entries)


def _environment(run: RunRow, uses: Sequence[Use]) -> Section:
    used = {
        name.removeprefix("package:")
        for use in uses
        for name in use.experiment.ingredients
        if name.startswith("package:")
    }
    versions = [
        f"{name} {version}"
        for name, version in run.packages.items()
        if name in used or name == "pytest-mlexp"
    ]
    software = ", ".join([f"Python {run.python}", *versions])
    return Section("Environment", [Entry("Software", software), Entry("Machine", run.machine)])


def _reproduction(run: RunRow, uses: Sequence[Use]) -> Section:
    seeds = _listed(map(str, [run.seed, *(use.experiment.seed for use in uses)]))
    entries = [Entry("Root seed", f"{seeds}. Every seed that is not set above derives from it.")]
    if run.git_commit:
        dirty = ", with uncommitted changes" if run.git_dirty else ""
        entries.append(Entry("Commit", run.git_commit + dirty))
    if run.command:
        entries.append(Entry("Command", run.command, is_code=True))
    else:
        entries.append(Entry("Command", f"Run the script or notebook with Lab(seed={run.seed})."))
    # A run is still going when it writes its own appendix.
    if run.status not in ("passed", "finished", "running"):
        entries.append(Entry("Outcome", f"The run's status was: {run.status}."))
    return Section("Reproduction", entries)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(filter(None, dict.fromkeys(names)))


def _span(values: Iterable[float | None], form: str = ",.0f") -> str:
    known = [value for value in values if value is not None]
    ends = [format(end(known), form) for end in (min, max)] if known else []
    return " to ".join(dict.fromkeys(ends))
