"""Joining databases by their keys, so that doing it again changes nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Table

from pytest_mlexp.records import Fold, Rescore
from pytest_mlexp.store.entries import Finish, RunEntry, Segment, Start
from pytest_mlexp.store.pruning import delete_runs
from pytest_mlexp.store.store import Store
from pytest_mlexp.store.tables import catalogue, schema
from pytest_mlexp.store.tables.folds import FOLD_VALUES, place, read_folds, upsert_folds
from pytest_mlexp.store.tables.rows import chunks, execute, key_ids, real, short_id
from pytest_mlexp.store.writing import SEGMENT_LENGTH, write_segment

BATCH_BYTES = 32_000_000  # of predictions

_CATALOGUE: dict[Table, Callable[..., Mapping[str, catalogue.Described]]] = {
    schema.algorithm: catalogue.read_algorithms,
    schema.dataset: catalogue.read_datasets,
    schema.metric: catalogue.read_metrics,
    schema.experiment: catalogue.read_experiments,
}


@dataclass
class Merged:
    """What a merge copied, and what it left."""

    runs: int = 0
    folds: int = 0
    conflicts: int = 0  # folds that both had, with different scores
    running: int = 0  # runs that were left out, as they are not over


def merge(target: Store, source: Store) -> Merged:
    """Copy what the target lacks. Where a fold's scores differ, those of the later run stay."""
    merged = Merged()
    for table, read in _CATALOGUE.items():
        for keys in chunks(_keys(source, table), SEGMENT_LENGTH):
            with source.reading() as connection:
                records = read(connection, keys)
            with target.database.writing() as connection:
                catalogue.write_catalogue(connection, (records[key] for key in keys))
    for key in _keys(source, schema.targets):  # one at a time, since they can be large
        with target.database.writing() as connection:
            catalogue.write_catalogue(connection, source.targets([key]).values())
    ours, theirs = _runs(target), _runs(source)
    for key, (run_id, written, _) in theirs.items():
        if key not in ours or ours[key][1] < written:
            _copy_run(target, source, run_id, written, merged)
    started = {key: time for key, (_, _, time) in (ours | theirs).items()}
    for folds in _batches(source):
        with target.database.writing() as connection:
            _copy_folds(connection, folds, started, merged)
    return merged


def _keys(store: Store, table: Table, column: str = "id") -> list[str]:
    sql = f"SELECT key FROM mlexp_key WHERE id IN (SELECT {column} FROM {table.name}) ORDER BY id"
    with store.reading() as connection:
        return [key for (key,) in execute(connection, sql)]


def _runs(store: Store) -> dict[str, tuple[int, int, str]]:
    sql = (
        "SELECT k.key, r.id, r.written, r.started FROM mlexp_run r "
        "JOIN mlexp_key k ON k.id = r.key_id ORDER BY r.id"
    )
    with store.reading() as connection:
        return {row[0]: row[1:] for row in execute(connection, sql)}


def _copy_run(target: Store, source: Store, source_id: int, written: int, merged: Merged) -> None:
    run = source.run(source_id)
    if run.status == "running":
        merged.running += 1
        return
    entries: list[RunEntry] = [Start(run, run.started), *source.uses(source_id)]
    entries += [*source.failures(source_id), *source.claims(source_id)]
    entries.append(Finish(run.status, run.finished))
    run_id, lease = target.database.reserve()
    try:
        with target.database.writing() as connection:
            # An earlier merge may have brought a copy of the file that was made during the run.
            for (earlier,) in execute(
                connection, "SELECT run_id FROM runs WHERE key = ?", [run.key]
            ):
                run_id = earlier
                delete_runs(connection, f"= {run_id}")
            write_segment(connection, run_id, Segment(run.key, 0, entries))
            execute(connection, "UPDATE mlexp_run SET written = ? WHERE id = ?", (written, run_id))
    finally:
        lease.release()
    merged.runs += 1


def _batches(store: Store) -> Iterator[list[Fold]]:
    batch: list[Fold] = []
    size = 0
    for experiment in _keys(store, schema.fold, "experiment_id"):
        folds = store.folds([experiment], predictions=True)
        batch += folds
        size += sum(len(fold.predictions or b"") for fold in folds)
        if len(batch) >= SEGMENT_LENGTH or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _copy_folds(
    connection: Connection, folds: Sequence[Fold], started: Mapping[str, str], merged: Merged
) -> None:
    experiments = {fold.experiment for fold in folds}
    known = {place(fold): fold for fold in read_folds(connection, experiments, predictions=False)}
    changes: list[Fold | Rescore] = []
    for theirs in folds:
        ours = known.get(place(theirs))
        if ours is None:
            merged.folds += 1
            changes.append(theirs)
        elif _agree(ours.scores, theirs.scores):
            if theirs.scores.keys() - ours.scores.keys():
                changes.append(Rescore(*place(theirs), theirs.scores))
        else:
            merged.conflicts += 1
            if started.get(theirs.run, "") > started.get(ours.run, ""):
                _delete_scores(connection, ours)
                changes.append(theirs)
    upsert_folds(connection, changes)


def _agree(ours: Mapping[str, float], theirs: Mapping[str, float]) -> bool:
    scores = (key for key in ours.keys() & theirs.keys() if not isinstance(ours[key], str))
    return all(real(ours[key]) == real(theirs[key]) for key in scores)


def _delete_scores(connection: Connection, fold: Fold) -> None:
    experiment_id = key_ids(connection, [fold.experiment])[fold.experiment]
    for table in FOLD_VALUES:
        execute(
            connection,
            f"DELETE FROM {table} WHERE experiment_id = ? AND split_id = ? AND inputs_id = ?",
            (experiment_id, short_id(fold.split.key), short_id(fold.inputs)),
        )
