"""Folds and their scores: the part of the database that later runs reuse."""

from collections.abc import Iterable, Sequence
from math import nan
from typing import Any

from sqlalchemy import Connection

from pytest_mlexp.records import Fold, Rescore, Retirement, Split
from pytest_mlexp.store.entries import FoldChange, RunEntry
from pytest_mlexp.store.tables import schema
from pytest_mlexp.store.tables.catalogue import keys_by_id
from pytest_mlexp.store.tables.rows import (
    SqlRow,
    execute,
    execute_in,
    insert,
    intern,
    key_ids,
    real,
    short_id,
)

Blobs = dict[tuple[str, str], bytes | None]  # predictions, by split key and inputs

FOLD_VALUES = (schema.score.name, schema.kept.name)  # what must go when its fold goes

_NO_COUNTS = (None,) * 4

# A score left behind by a retired fold would be served with the fold that takes its place.
_WHERE_FOLD_EXISTS = """
    SELECT column1, column2, column3, column4, CAST(column5 AS DOUBLE PRECISION)
    FROM (VALUES {}) AS v WHERE EXISTS (
        SELECT 1 FROM mlexp_fold
        WHERE experiment_id = column1 AND split_id = column2 AND inputs_id = column3)"""


def place(fold: Fold) -> tuple[str, str, str]:
    """Return what identifies a fold."""
    return fold.experiment, fold.split.key, fold.inputs


def write_folds(connection: Connection, changes: Iterable[FoldChange], run_key_id: int) -> None:
    waiting: list[Fold | Rescore] = []
    for change in changes:
        if isinstance(change, Retirement):
            upsert_folds(connection, waiting)
            waiting = []
            _retire(connection, change.experiment, run_key_id)
        else:
            waiting.append(change)
    upsert_folds(connection, waiting)


def upsert_folds(connection: Connection, changes: Sequence[Fold | Rescore]) -> None:
    keys = dict.fromkeys(change.experiment for change in changes)
    keys |= dict.fromkeys({key for change in changes for key in change.scores})
    keys |= dict.fromkeys({change.run for change in changes if isinstance(change, Fold)})
    if any(isinstance(each, Fold) and each.last_step_time is not None for each in changes):
        keys[schema.LAST_STEP] = None
    ids = intern(connection, keys)
    folds: dict[SqlRow, SqlRow] = {}
    fitted: dict[SqlRow, SqlRow] = {}
    rescored: dict[SqlRow, SqlRow] = {}
    kept: dict[SqlRow, SqlRow] = {}
    for change in changes:
        if isinstance(change, Fold):
            at = (ids[change.experiment], short_id(change.split.key), short_id(change.inputs))
            folds[at] = (
                *at,
                ids[change.run],
                *change.split,
                change.fit_time,
                change.fit_cpu_time,
                change.predict_time,
                *(map(int, change.counts) if change.counts else _NO_COUNTS),
                change.inputs,
                change.warnings,
                change.kinds,
                change.predictions,
            )
            if change.last_step_time is not None:
                seconds = real(change.last_step_time)
                fitted[at, schema.LAST_STEP] = (*at, ids[schema.LAST_STEP], seconds)
        else:
            at = (ids[change.experiment], short_id(change.split), short_id(change.inputs))
        scores = fitted if at in folds else rescored
        for metric, value in change.scores.items():
            if isinstance(value, str):
                kept[at, metric] = (*at, ids[metric], value)
            else:
                scores[at, metric] = (*at, ids[metric], real(value))
    insert(
        connection, schema.score, list(rescored.values()), replace=True, source=_WHERE_FOLD_EXISTS
    )
    insert(connection, schema.fold, list(folds.values()), replace=True)
    insert(connection, schema.score, list(fitted.values()), replace=True)
    insert(connection, schema.kept, list(kept.values()), replace=True)


def _retire(connection: Connection, experiment: str, run_key_id: int) -> None:
    for number in key_ids(connection, [experiment]).values():
        folds = "FROM mlexp_fold WHERE experiment_id = ? AND run_key_id <> ?"
        for table in FOLD_VALUES:
            execute(
                connection,
                f"DELETE FROM {table} WHERE experiment_id = ? "
                f"AND (split_id, inputs_id) IN (SELECT split_id, inputs_id {folds})",
                (number, number, run_key_id),
            )
        execute(connection, f"DELETE {folds}", (number, run_key_id))


def read_folds(
    connection: Connection, experiments: Iterable[str], *, predictions: bool
) -> list[Fold]:
    names = {number: key for key, number in key_ids(connection, set(experiments)).items()}

    def select(columns: str, table: str) -> list[SqlRow]:
        sql = f"SELECT experiment_id, split_id, inputs_id, {columns} FROM {table}"
        return execute_in(connection, sql + " WHERE experiment_id IN ({})", names)

    rows = select(
        "run_key_id, split, indices, repeat, fold, n_train, n_test, fit_time, predict_time, "
        f"tp, fp, tn, fn, inputs, warnings, kinds, {'predictions' if predictions else 'NULL'}, "
        "fit_cpu_time",
        "mlexp_fold",
    )
    if not rows:
        return []
    values = [row for table in FOLD_VALUES for row in select("metric_id, value", table)]
    names |= keys_by_id(connection, {row[3] for row in rows} | {row[3] for row in values})
    scores: dict[SqlRow, dict[str, Any]] = {row[:3]: {} for row in rows}
    for experiment, split, inputs, metric, value in values:
        scores[experiment, split, inputs][names[metric]] = nan if value is None else value
    make = tuple.__new__  # twice as fast as a named tuple's constructor
    return [
        make(
            Fold,
            (
                names[row[0]],
                make(Split, row[4:10]),
                row[16],
                names[row[3]],
                row[10],
                row[11],
                None if row[12] is None else row[12:16],
                row[17],
                row[18],
                row[19],
                own := scores[row[:3]],
                row[20],
                own.pop(schema.LAST_STEP, None),
            ),
        )
        for row in rows
    ]


def read_predictions(connection: Connection, experiment: str, splits: Iterable[str]) -> Blobs:
    sql = (
        "SELECT split, inputs, predictions FROM mlexp_fold WHERE split_id IN ({}) "
        "AND experiment_id = (SELECT id FROM mlexp_key WHERE key = ?)"
    )
    rows = execute_in(connection, sql, set(map(short_id, splits)), experiment)
    return {(split, inputs): blob for split, inputs, blob in rows}


def with_changes(stored: list[Fold], changes: Iterable[RunEntry], run_key: str) -> list[Fold]:
    """Return what `write_folds` will leave, whether or not it has written some of the changes."""
    folds = {place(fold): fold for fold in stored}
    for change in changes:
        if isinstance(change, Fold):
            at = place(change)
            kept = folds[at].scores if at in folds else {}
            folds[at] = change._replace(scores=kept | change.scores)
        elif isinstance(change, Rescore):
            if fold := folds.get((change.experiment, change.split, change.inputs)):
                fold.scores.update(change.scores)
        elif isinstance(change, Retirement):
            folds = {
                at: fold
                for at, fold in folds.items()
                if fold.experiment != change.experiment or fold.run == run_key
            }
    return list(folds.values())
