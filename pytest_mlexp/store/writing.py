"""Putting a run's entries into the tables."""

from sqlalchemy import Connection

from pytest_mlexp.errors import StoreError
from pytest_mlexp.records import Claim, Failure, Use
from pytest_mlexp.store.backends.database import Database
from pytest_mlexp.store.backends.spool import Spool
from pytest_mlexp.store.entries import Finish, FoldChange, Segment, Start
from pytest_mlexp.store.tables.catalogue import Described, write_catalogue
from pytest_mlexp.store.tables.folds import write_folds
from pytest_mlexp.store.tables.history import write_claims, write_failures, write_start
from pytest_mlexp.store.tables.rows import SqlRow, execute
from pytest_mlexp.store.tables.uses import write_uses

SEGMENT_LENGTH = 5000  # entries to a transaction, which keeps it short


def _find_run(connection: Connection, run_id: int, segment: Segment) -> SqlRow:
    """Return the id of the run's key, and how many of its entries are written."""
    if isinstance(segment.entries[0], Start):
        write_start(connection, run_id, segment.entries[0])
    found = execute(
        connection,
        "SELECT r.key_id, r.written FROM mlexp_run r JOIN mlexp_key k ON k.id = r.key_id "
        "WHERE r.id = ? AND k.key = ?",
        (run_id, segment.run_key),
    )
    if not found:
        raise StoreError(f"Run {run_id} began in another database, which this one has replaced.")
    return found[0]


def write_segment(connection: Connection, run_id: int, segment: Segment) -> None:
    """Write a run's entries, leaving out those that were written before."""
    run_key_id, written = _find_run(connection, run_id, segment)
    _, first, entries = segment
    skipped = max(written - first, 0)
    if skipped >= len(entries):
        return

    changes, uses, claims, failures = [], [], [], []
    described: list[Described] = []
    for number, entry in enumerate(entries[skipped:], first + skipped):
        if isinstance(entry, FoldChange):
            changes.append(entry)
        elif isinstance(entry, Use):
            described += (entry.experiment, entry.metric, entry.design)
            uses.append((number, entry))
        elif isinstance(entry, Claim):
            claims.append((number, entry))
        elif isinstance(entry, Failure):
            failures.append((number, entry))
        elif isinstance(entry, Finish):
            sql = "UPDATE mlexp_run SET status = ?, finished = ? WHERE id = ?"
            execute(connection, sql, (*entry, run_id))
        elif not isinstance(entry, Start):
            described.append(entry)
    ids = write_catalogue(connection, described)
    write_folds(connection, changes, run_key_id)
    write_uses(connection, run_id, uses, ids)
    write_claims(connection, run_id, claims)
    write_failures(connection, run_id, failures)
    sql = "UPDATE mlexp_run SET written = ? WHERE id = ?"
    execute(connection, sql, (segment.end, run_id))


def drain(database: Database, run_id: int, spool: Spool, wait: float) -> None:
    """Move a spool's entries into the database, or raise Locked with the rest still in it."""
    limit = 1  # little work is wasted if the reader is still there
    with database.explaining():
        while segment := spool.read(0, limit):
            with database.writing(wait) as connection:
                write_segment(connection, run_id, segment)
            spool.forget(segment.end)
            limit = SEGMENT_LENGTH
