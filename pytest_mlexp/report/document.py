"""The report as JSON, for other programs."""

import json
from dataclasses import asdict

from pytest_mlexp.report.summary import RunSummary
from pytest_mlexp.store import RunRow, Store

VERSION = 1


def render(store: Store, run: RunRow) -> str:
    summary = RunSummary.of(store, run)
    document = {
        "version": VERSION,
        "ok": summary.tone == "good",
        "title": summary.title,
        "warnings": summary.warnings,
        "counts": {
            **summary.counts,
            "failed_folds": summary.failed_folds,
            "failed_points": summary.failed_points,
        },
        "run": {**asdict(run), "command": run.command},
        "claims": [{**vars(c), "rows": [vars(row) for row in c.rows]} for c in summary.claims],
        "failures": [failure._asdict() for failure in summary.failures],
    }
    # NaN and Infinity are not JSON, and strict parsers refuse them.
    strict = json.loads(json.dumps(document), parse_constant=lambda _: None)
    return json.dumps(strict, indent=2) + "\n"
