"""A run's scores, or a query's answer, as a file for another program."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from pytest_mlexp.analysis.typesetting import Sheet
from pytest_mlexp.cli.output import Cells, distinct, say, to_csv, to_sheet
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Use
from pytest_mlexp.store import Store
from pytest_mlexp.words import counted

_TYPESETTERS = {".tex": Sheet.to_latex, ".md": Sheet.to_markdown}
_SCORES = """
    SELECT run_id, algorithm, dataset, repeat, fold, metric, value, undefined, experiment_id,
           split_id, factors, series_id
    FROM scores WHERE run_id = :run AND metric = coalesce(:metric, metric)
    ORDER BY algorithm, dataset, series_id, repeat, fold"""
_TESTS = "SELECT series_id, test FROM tests WHERE run_id = ?"


def export(store: Store, options: Namespace) -> None:
    path: Path = options.output
    kind = path.suffix.lower()
    _check(options, kind)
    if kind in _TYPESETTERS:
        sheet = to_sheet(*_answer(store, options)) if options.sql else _table(store, options)
        _write(path, _TYPESETTERS[kind](sheet))
        count = len(sheet.rows)
    else:
        columns, rows = _answer(store, options)
        if kind == ".csv":
            _write(path, to_csv(columns, rows))
        else:
            _write_parquet(path, columns, rows)
        count = len(rows)
    say(f"Wrote {counted(count, 'row')} to {path}")


def _check(options: Namespace, kind: str) -> None:
    if kind not in (".csv", ".parquet", *_TYPESETTERS):
        raise UsageError(
            f"Cannot tell the format of {options.output}. End it in .csv, .parquet, .tex or .md."
        )
    if options.sql is not None and (options.run or options.test or options.against):
        raise UsageError(
            "Give --sql, or a run with its --test and --against, not both. The query can ask for "
            "a run_id."
        )
    if options.against is not None and kind not in _TYPESETTERS:
        raise UsageError("--against marks a paper's table. End the file's name in .tex or .md.")


def _answer(store: Store, options: Namespace) -> tuple[list[str], Cells]:
    columns, rows = _scores(store, options) if options.sql is None else store.query(options.sql)
    return distinct(columns), rows


def _chosen(store: Store, options: Namespace) -> tuple[int, list[Use]]:
    """Return the run, and what the chosen tests used of the chosen metric."""
    run_id = store.run(options.run or store.last_scored_run(options.test)).run_id
    uses = [use for use in store.uses(run_id) if (options.test or "") in (use.test or "")]
    if not uses:
        tests = f" in a test named like {options.test!r}" if options.test else ""
        raise UsageError(f"Run {run_id} used no scores{tests}. `mlexp runs` shows which runs did.")
    metrics = dict.fromkeys(map(_label, uses))
    if options.metric is not None and options.metric not in metrics:
        raise UsageError(
            f"Run {run_id} has no metric {options.metric!r}. It has {', '.join(metrics)}."
        )
    if failed := {use.experiment.key for use in uses if use.error}:
        points = counted(len(failed), "failed point")
        store.notes.append(f"Run {run_id} has no scores for {points}; see `mlexp show`.")
    return run_id, [use for use in uses if options.metric in (None, _label(use))]


def _label(use: Use) -> str:
    """Return the metric's name in the views."""
    return "train_" * (use.metric.part == "train") + use.metric.name


def _scores(store: Store, options: Namespace) -> tuple[list[str], Cells]:
    """Return one row a score, with a column for each factor."""
    run_id, _ = _chosen(store, options)
    columns, rows = store.query(_SCORES, {"run": run_id, "metric": options.metric})
    if options.test:
        tests = store.query(_TESTS, [run_id])[1]
        wanted = {series for series, test in tests if options.test in (test or "")}
        rows = [row for row in rows if row[-1] in wanted]
    points = {text: json.loads(text) for text in dict.fromkeys(row[-2] for row in rows)}
    names = list({name: None for point in points.values() for name in point})
    tails = {text: tuple(map(point.get, names)) for text, point in points.items()}
    return columns[:-2] + names, [row[:-2] + tails[row[-2]] for row in rows]


def _table(store: Store, options: Namespace) -> Sheet:
    """Return the table of `Results.compare`, for the experiments that have the metric."""
    # These bring in NumPy and pandas.
    from pytest_mlexp.analysis.comparison import sheet_of
    from pytest_mlexp.results.results import Results, selection_of
    from pytest_mlexp.results.stored import load_results

    run_id, uses = _chosen(store, options)
    first = min(uses, key=lambda use: (use.metric.part != "test", use.position))
    scored = {use.experiment.key for use in uses if _label(use) == _label(first)}
    series = selection_of(load_results(store, run_id, test=options.test)).series
    results = Results([one for one in series if one.experiment.key in scored]).without_failed()
    if first.metric.part == "train":
        results = results.train
    return sheet_of(results.compare(options.against, metric=first.metric.name))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")


def _write_parquet(path: Path, columns: list[str], rows: Cells) -> None:
    try:
        import pyarrow.parquet
    except ImportError:
        raise UsageError(
            "Parquet needs pyarrow: install pytest-mlexp with its `parquet` extra, or export CSV."
        ) from None

    def column(index: int) -> list[Any]:
        values = [row[index] for row in rows]
        kinds = set(map(type, values)) - {type(None)}
        # A column has one type, but a parameter such as max_features takes numbers and words.
        if len(kinds) > 1 and kinds != {int, float}:
            return [None if value is None else str(value) for value in values]
        return values

    table = pyarrow.table({name: column(index) for index, name in enumerate(columns)})
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        pyarrow.parquet.write_table(table, file)
