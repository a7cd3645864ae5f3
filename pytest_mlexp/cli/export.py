"""A run's scores, or a query's answer, as a file for another program."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from pytest_mlexp.cli.output import Cells, distinct, levels, say, to_csv, to_latex
from pytest_mlexp.errors import UsageError
from pytest_mlexp.store import Store
from pytest_mlexp.words import counted

_Sheet = tuple[list[str], Cells]

_SCORES = """
    SELECT run_id, algorithm, dataset, repeat, fold, metric, value, undefined, factors FROM scores
    WHERE run_id = :run AND metric = coalesce(:metric, metric)
    ORDER BY algorithm, dataset, series_id, repeat, fold"""
_MEANS = """
    SELECT dataset, factors, algorithm, mean FROM means
    WHERE run_id = :run AND metric = :metric ORDER BY dataset, series_id"""
_MEANINGS = "SELECT count(DISTINCT metric_identity) FROM means WHERE run_id = ? AND metric = ?"
_FAILED = "SELECT count(DISTINCT experiment_id) FROM means WHERE run_id = ? AND folds = 0"


def export(store: Store, options: Namespace) -> None:
    path: Path = options.output
    kind = path.suffix.lower()
    if kind not in (".csv", ".parquet", ".tex"):
        raise UsageError(f"Cannot tell the format of {path}. End it in .csv, .parquet or .tex.")
    if options.sql is None:
        columns, rows = _run_table(store, options.run, options.metric, means=kind == ".tex")
    elif options.run is None:
        columns, rows = store.query(options.sql)
    else:
        raise UsageError("Give a run or --sql, not both. The query can ask for a run_id.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == ".parquet":
        _write_parquet(path, distinct(columns), rows)
    else:
        text = (to_csv if kind == ".csv" else to_latex)(distinct(columns), rows)
        path.write_text(text, encoding="utf-8", newline="")
    say(f"Wrote {counted(len(rows), 'row')} to {path}")


def _run_table(store: Store, run: int | None, metric: str | None, *, means: bool) -> _Sheet:
    run_id = store.run(run or store.last_scored_run()).run_id
    sql = "SELECT metric FROM means WHERE run_id = ? GROUP BY metric ORDER BY min(series_id)"
    metrics = [name for (name,) in store.query(sql, [run_id])[1]]
    if not metrics:
        raise UsageError(f"Run {run_id} used no scores. `mlexp runs` shows which runs did.")
    if metric is not None and metric not in metrics:
        raise UsageError(f"Run {run_id} has no metric {metric!r}. It has {', '.join(metrics)}.")
    if failed := store.query(_FAILED, [run_id])[1][0][0]:
        points = counted(failed, "failed point")
        store.notes.append(f"Run {run_id} has no scores for {points}; see `mlexp show`.")
    if means:
        metric = metric or metrics[0]
        if store.query(_MEANINGS, [run_id, metric])[1][0][0] > 1:
            raise UsageError(
                f"Run {run_id} gave the label {metric!r} to different metrics. Choose among them "
                "with --sql, by the column metric_identity of the `means` view."
            )
        return _means(store, run_id, metric)
    return _scores(store, run_id, metric)


def _scores(store: Store, run_id: int, metric: str | None) -> _Sheet:
    """Return one row a score, with a column for each factor."""
    columns, rows = store.query(_SCORES, {"run": run_id, "metric": metric})
    points = {text: json.loads(text) for text in dict.fromkeys(row[-1] for row in rows)}
    names = list({name: None for point in points.values() for name in point})
    tails = {text: tuple(map(point.get, names)) for text, point in points.items()}
    return columns[:-1] + names, [row[:-1] + tails[row[-1]] for row in rows]


def _means(store: Store, run_id: int, metric: str) -> _Sheet:
    """Return the table of a paper: a row a dataset and level, a column an algorithm."""
    cells: dict[str, dict[str, Any]] = {}
    _, means = store.query(_MEANS, {"run": run_id, "metric": metric})
    for dataset, factors, algorithm, mean in means:
        label = ", ".join(filter(None, (dataset, levels(json.loads(factors)))))
        if cells.setdefault(label, {}).setdefault(algorithm, mean) != mean:
            raise UsageError(
                f"Run {run_id} has several experiments named {algorithm} on {label}. Give them "
                "different names, or choose among them with --sql on the `means` and `tests` views."
            )
    algorithms = sorted({algorithm for row in cells.values() for algorithm in row})
    rows = [(label, *map(row.get, algorithms)) for label, row in cells.items()]
    return ["dataset", *algorithms], rows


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
    with path.open("wb") as file:
        pyarrow.parquet.write_table(table, file)
