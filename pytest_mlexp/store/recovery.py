"""Clearing up after runs that died, or that ended while a reader held the database."""

from pytest_mlexp.errors import StoreError
from pytest_mlexp.store.backends.database import Database, Locked
from pytest_mlexp.store.tables.history import read_running
from pytest_mlexp.store.tables.rows import execute
from pytest_mlexp.store.writing import drain

WAIT = 0.05  # seconds


def waiting_note(database: Database, run_id: int, cause: str) -> str:
    return (
        f"{database.label} is {cause}, so results of run {run_id} wait in "
        f"{database.label}-run-{run_id}. Keep that file: the next run or mlexp command that can "
        "write to the database moves them in."
    )


def recover(database: Database) -> list[str]:
    """Bring in spooled entries and mark dead runs. Return a note for each that has to wait.

    Nothing here is an error, since a database on a full disk must still be readable.
    """
    spooled = database.spooled_runs()
    with database.reading() as connection:
        run_ids = spooled | (read_running(connection) if database.ready else set())
    if run_ids and not database.writable():
        return [waiting_note(database, run_id, "read-only") for run_id in sorted(spooled)]
    notes = []
    for run_id in sorted(run_ids):
        try:
            _recover_run(database, run_id)
        except Locked:
            if run_id in database.spooled_runs():
                notes.append(waiting_note(database, run_id, "locked by a reader"))
        except StoreError as error:
            if run_id in spooled:
                notes.append(f"{database.label}-run-{run_id} was not read in. {error}")
    return notes


def _recover_run(database: Database, run_id: int) -> None:
    lease = database.lease(run_id)
    if lease is None:
        return
    try:
        if lease.spool:
            drain(database, run_id, lease.spool, WAIT)
        with database.writing(WAIT) as connection:
            sql = "UPDATE mlexp_run SET status = 'killed' WHERE id = ? AND status = 'running'"
            execute(connection, sql, (run_id,))
    finally:
        lease.release()
