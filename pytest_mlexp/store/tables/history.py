"""Runs, with their claims and failures."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection

from pytest_mlexp.records import Claim, Failure, Run, Split, Status
from pytest_mlexp.store.entries import Start, claim_from, to_json
from pytest_mlexp.store.tables import schema
from pytest_mlexp.store.tables.rows import execute, insert, intern, real, storable


@dataclass(frozen=True, kw_only=True)
class RunRow(Run):
    """A recorded run. Times are ISO 8601, in UTC."""

    run_id: int
    status: str
    started: str
    finished: str | None


class PastClaim(NamedTuple):
    """What one run found for a claim."""

    run_id: int
    started: str
    git_commit: str | None
    git_dirty: int | None
    test: str | None
    claim: str
    status: Status
    estimate: float | None
    low: float | None
    high: float | None
    p_value: float | None
    update: str | None  # for an update of a baseline, the old and the new score


def write_start(connection: Connection, run_id: int, start: Start) -> None:
    run = start.run
    row = (
        run_id,
        intern(connection, [run.key])[run.key],
        0,
        "running",
        start.time,
        None,
        run.seed,
        run.git_commit,
        None if run.git_dirty is None else int(run.git_dirty),
        run.python,
        storable(run.machine),
        None if run.arguments is None else to_json(run.arguments),
    )
    insert(connection, schema.run, [row])
    insert(connection, schema.package, [(run_id, *item) for item in run.packages.items()])


def write_claims(connection: Connection, run_id: int, claims: Sequence[tuple[int, Claim]]) -> None:
    rows = [
        (
            run_id,
            entry,
            *map(storable, (claim.test, claim.claim, claim.status)),
            *map(real, (claim.estimate, claim.low, claim.high, claim.p_value)),
            *map(storable, (claim.method, claim.metric, ", ".join(claim.marks), claim.text)),
            to_json({name: value for name, value in vars(claim).items() if name != "text"}),
        )
        for entry, claim in claims
    ]
    insert(connection, schema.claim, rows)


def write_failures(
    connection: Connection, run_id: int, failures: Sequence[tuple[int, Failure]]
) -> None:
    ids = intern(connection, (failure.experiment for _, failure in failures))
    rows = [
        (run_id, entry, ids[key], split.repeat, split.fold, to_json(split), cause, storable(text))
        for entry, (key, split, cause, text) in failures
    ]
    insert(connection, schema.failure, rows)


def read_run_ids(connection: Connection) -> list[int]:
    return [number for (number,) in execute(connection, "SELECT id FROM mlexp_run ORDER BY id")]


def read_running(connection: Connection) -> set[int]:
    rows = execute(connection, "SELECT id FROM mlexp_run WHERE status = 'running'")
    return {number for (number,) in rows}


def read_run(connection: Connection, run_id: int) -> RunRow:
    found = connection.exec_driver_sql(f"SELECT * FROM runs WHERE run_id = {run_id:d}")
    fields = dict(found.mappings().one())
    if fields["git_dirty"] is not None:
        fields["git_dirty"] = bool(fields["git_dirty"])
    if fields["arguments"] is not None:
        fields["arguments"] = tuple(json.loads(fields["arguments"]))
    sql = "SELECT name, version FROM packages WHERE run_id = ? ORDER BY name"
    return RunRow(packages=dict(execute(connection, sql, (run_id,))), **fields)


def read_claims(connection: Connection, run_id: int) -> list[Claim]:
    sql = "SELECT text, record FROM mlexp_claim WHERE run_id = ? ORDER BY entry"
    rows = execute(connection, sql, (run_id,))
    return [claim_from({"text": text, **json.loads(record)}) for text, record in rows]


def read_failures(connection: Connection, run_id: int) -> list[Failure]:
    rows = execute(
        connection,
        "SELECT k.key, f.split, f.cause, f.message FROM mlexp_failure f "
        "JOIN mlexp_key k ON k.id = f.experiment_id WHERE f.run_id = ? ORDER BY f.entry",
        (run_id,),
    )
    return [Failure(key, Split(*json.loads(split)), *rest) for key, split, *rest in rows]


def read_claim_history(connection: Connection) -> list[PastClaim]:
    rows = execute(
        connection,
        "SELECT r.id, r.started, r.git_commit, r.git_dirty, c.test, c.claim, c.status, c.estimate, "
        "c.low, c.high, c.p_value, CASE c.status WHEN 'recorded' THEN c.record END "
        "FROM mlexp_claim c JOIN mlexp_run r ON r.id = c.run_id "
        "ORDER BY r.started, r.id, c.entry",
    )
    return [
        PastClaim._make([*fields, record and json.loads(record)["details"].get("summary")])
        for *fields, record in rows
    ]
