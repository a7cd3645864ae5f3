"""Removing old runs, and the folds that only they needed."""

from typing import NamedTuple

from sqlalchemy import Connection

from pytest_mlexp.errors import UsageError
from pytest_mlexp.store.store import Store
from pytest_mlexp.store.tables.folds import FOLD_VALUES
from pytest_mlexp.store.tables.history import read_run_ids, read_running
from pytest_mlexp.store.tables.rows import execute

# A killed run may have fitted folds that it had not used yet; resuming it needs them.
_NEEDED = """
    SELECT experiment_id FROM mlexp_series WHERE run_id >= {0}
    UNION SELECT experiment_id FROM mlexp_failure WHERE run_id >= {0}
    UNION SELECT experiment_id FROM mlexp_fold
          WHERE run_key_id IN (SELECT key_id FROM mlexp_run WHERE id >= {0})"""

# A fold with an unseen input served one call, so it goes with the run that fitted it.
_SPENT = "inputs LIKE ? AND run_key_id NOT IN (SELECT key_id FROM mlexp_run WHERE id >= {0})"
_UNSEEN = ('%"unseen:%',)


class Pruned(NamedTuple):
    """What pruning removes, and what it keeps."""

    runs: list[int]
    claims: int
    folds: int
    kept_runs: int
    kept_folds: int


def prune(store: Store, keep: int, *, remove: bool) -> Pruned:
    """Count, and with `remove` delete, all that the newest `keep` runs do not need."""
    if keep < 1:
        raise UsageError(f"Keep at least one run, not {keep}. To remove all, delete the database.")
    with store.database.writing() if remove else store.reading() as connection:
        run_ids = read_run_ids(connection)
        first = min(run_ids[-keep:], default=0)
        needed, spent = _NEEDED.format(first), _SPENT.format(first)
        (claims, folds, kept_folds), *_ = execute(
            connection,
            f"SELECT (SELECT count(*) FROM mlexp_claim WHERE run_id < {first}), "
            "(SELECT count(*) FROM mlexp_fold), "
            f"(SELECT count(*) FROM mlexp_fold WHERE experiment_id IN ({needed}) "
            f"AND NOT ({spent}))",
            _UNSEEN,
        )
        if remove:
            _require_quiet(store, connection)
            _delete_experiments(connection, needed)
            _delete_spent(connection, spent)
            delete_runs(connection, f"< {first}")
            _delete_unused(connection)
    if remove:
        store.database.compact()
    return Pruned(run_ids[:-keep], claims, folds - kept_folds, len(run_ids[-keep:]), kept_folds)


def _require_quiet(store: Store, connection: Connection) -> None:
    if busy := store.database.spooled_runs() | read_running(connection):
        raise UsageError(
            f"Run {min(busy)} is still writing to {store.label}, and may need what would be "
            "removed. Prune when it is over."
        )


def delete_runs(connection: Connection, condition: str) -> None:
    """Delete the history of the runs whose ids meet a condition, such as `< 5`."""
    series = f"SELECT id FROM mlexp_series WHERE run_id {condition}"
    execute(connection, f"DELETE FROM mlexp_used_score WHERE series_id IN ({series})")
    for table in ("series", "use", "failure", "claim", "package"):
        execute(connection, f"DELETE FROM mlexp_{table} WHERE run_id {condition}")
    execute(connection, f"DELETE FROM mlexp_run WHERE id {condition}")


def _delete_experiments(connection: Connection, needed: str) -> None:
    for table in ("score", "kept", "factor", "fold"):
        execute(connection, f"DELETE FROM mlexp_{table} WHERE experiment_id NOT IN ({needed})")
    execute(connection, f"DELETE FROM mlexp_experiment WHERE id NOT IN ({needed})")


def _delete_spent(connection: Connection, spent: str) -> None:
    place, folds = "experiment_id, split_id, inputs_id", f"FROM mlexp_fold WHERE {spent}"
    values = (f"FROM {table} WHERE ({place}) IN (SELECT {place} {folds})" for table in FOLD_VALUES)
    for rows in (*values, folds):
        execute(connection, f"DELETE {rows}", _UNSEEN)


def _delete_unused(connection: Connection) -> None:
    for table, column, used in (
        ("algorithm", "id", "algorithm_id FROM mlexp_experiment"),
        ("parameter", "algorithm_id", "id FROM mlexp_algorithm"),
        ("dataset", "id", "dataset_id FROM mlexp_experiment WHERE dataset_id IS NOT NULL"),
        ("design", "id", "design_id FROM mlexp_use"),
        ("targets", "id", "k.id FROM mlexp_use u JOIN mlexp_key k ON k.key = u.targets"),
    ):
        execute(connection, f"DELETE FROM mlexp_{table} WHERE {column} NOT IN (SELECT {used})")
