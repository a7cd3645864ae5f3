"""`runs`, `show` and `history`."""

import json
from argparse import Namespace
from collections import defaultdict

from pytest_mlexp.cli.output import commit, levels, print_rows, say, section
from pytest_mlexp.errors import UsageError
from pytest_mlexp.store import PastClaim, RunRow, Store
from pytest_mlexp.words import counted, last_line

_RUNS = """
    SELECT r.run_id, r.started, r.status, r.seed, r.git_commit, r.git_dirty,
           (SELECT coalesce(sum(folds), 0) FROM means m WHERE m.run_id = r.run_id) AS scores,
           count(CASE c.status WHEN 'holds' THEN 1 END) AS holds,
           count(CASE c.status WHEN 'refuted' THEN 1 END) AS refuted,
           count(CASE c.status WHEN 'inconclusive' THEN 1 END) AS inconclusive
    FROM (SELECT * FROM runs ORDER BY run_id DESC LIMIT :limit) r
         LEFT JOIN claims c ON c.run_id = r.run_id
    GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1 DESC"""
_MEANS = """
    SELECT algorithm, dataset, factors, metric, mean, folds, nullif(undefined, 0) AS undefined,
           CASE WHEN count(*) OVER (PARTITION BY algorithm, dataset, factors, metric) > 1
                THEN 'shares its names: series ' || series_id
                     || CASE pooled WHEN 1 THEN ', pooled' ELSE '' END
                WHEN pooled = 1 THEN 'pooled' END AS note
    FROM means WHERE run_id = :run ORDER BY algorithm, dataset, series_id"""
_FAILURES = """
    SELECT algorithm, dataset, factors, cause, count(*) AS folds, min(message) AS message
    FROM failures WHERE run_id = :run GROUP BY 1, 2, 3, 4 ORDER BY 1, 2"""


def _time(started: str) -> str:
    return started[:19].replace("T", " ")


def runs(store: Store, options: Namespace) -> None:
    columns, rows = store.query(_RUNS, {"limit": min(options.limit, 2**31 - 1)})
    if options.format == "table":
        columns = ["run", "started (UTC)", "status", "seed", "commit", *columns[6:]]
        rows = [(r[0], _time(r[1]), *r[2:4], commit(r[4], r[5]), *r[6:]) for r in rows]
    print_rows(columns, rows, options.format)


def show(store: Store, options: Namespace) -> None:
    run = store.run(options.run)
    _show_provenance(run)
    claims = sorted(store.claims(run.run_id), key=lambda claim: claim.status == "holds")
    rows = [(c.status, c.claim, c.estimate, c.p_value, ", ".join(c.marks), c.test) for c in claims]
    section("claims", ["status", "claim", "estimate", "p", "marks", "test"], rows, options.limit)
    for claim in claims[: options.limit]:
        if claim.status != "holds":
            say("", *claim.text.split("\n"))

    _show_by_experiment(store, run, "scores", _MEANS, options.limit)
    _show_by_experiment(store, run, "failures", _FAILURES, options.limit)


def _show_by_experiment(store: Store, run: RunRow, title: str, sql: str, limit: int) -> None:
    """Print a query's answer. Its third column has factors as JSON, and its last a message."""
    columns, rows = store.query(sql, {"run": run.run_id})
    rows[:limit] = [
        (algorithm, dataset, levels(json.loads(factors or "{}")), *rest, last_line(message or ""))
        for algorithm, dataset, factors, *rest, message in rows[:limit]
    ]
    section(title, columns, rows, limit)


def _show_provenance(run: RunRow) -> None:
    say(f"run {run.run_id}: {run.status}", f"  started: {_time(run.started)} UTC")
    if run.finished:
        say(f"  finished: {_time(run.finished)} UTC")
    say(f"  seed: {run.seed}")
    if run.git_commit:
        say(f"  commit: {commit(run.git_commit, run.git_dirty)}")
    packages = counted(len(run.packages), "package")
    say(f"  environment: Python {run.python}, {packages}, {run.machine}")
    if run.command:
        say(f"  command: {run.command}")


def history(store: Store, options: Namespace) -> None:
    found = [
        past
        for past in store.claim_history()
        if options.claim in past.claim or options.claim in (past.test or "")
    ]
    if options.claim and not found:
        raise UsageError(
            f"No claim or test in {store.label} contains {options.claim!r}. "
            "`mlexp history` lists them all."
        )
    if options.format != "table":
        print_rows(PastClaim._fields, found, options.format)
        return
    by_claim = defaultdict(list)
    for past in found:
        when = (past.run_id, _time(past.started), commit(past.git_commit, past.git_dirty))
        outcome = (past.status, past.estimate, past.low, past.high, past.p_value, past.update)
        by_claim[f"{past.test}: {past.claim}" if past.test else past.claim].append(when + outcome)
    columns = ["run", "started (UTC)", "commit", "status", "estimate", "low", "high", "p"]
    for title, rows in by_claim.items():
        if any(row[-1] for row in rows):
            section(title, [*columns, "update"], rows)
        else:
            section(title, columns, [row[:-1] for row in rows])
    if not found:
        say(f"{store.label} has no claims yet.")
