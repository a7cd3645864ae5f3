"""The subcommands and their options."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from pytest_mlexp.cli.output import FORMATS

_SUMMARIES = {
    "runs": "list the runs, newest first",
    "show": "show a run's provenance, claims, mean scores and failures",
    "query": "answer a read-only SQL query",
    "diff": "say which claims and scores moved between two runs, and what changed",
    "history": "follow claims over runs and commits",
    "importance": "say which factors matter most",
    "report": "write a run's report as HTML, Markdown or JSON, or a paper's appendix",
    "export": "write scores as CSV or Parquet, or a paper's table as LaTeX or Markdown",
    "merge": "copy other databases into this one; safe to repeat",
    "replay": "refit a run with its seed, and compare results and environment",
    "prune": "remove old runs, and the folds that only they used",
}


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="mlexp", description="Work with a pytest-mlexp results database.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    each = {
        name: commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in _SUMMARIES.items()
    }

    def add(names: str, *flags: str, **settings: Any) -> None:
        """Give an argument to each of these subcommands."""
        for name in names.split():
            each[name].add_argument(*flags, **settings)

    optional_run: dict[str, Any] = {"nargs": "?", "type": _positive}
    add(" ".join(each), "--db", metavar="PATH_OR_URL", help="default: the one pytest uses here")
    add("runs query history", "--format", choices=FORMATS, default="table")
    add("runs show diff replay", "--limit", type=_positive, default=50, help="rows (default: 50)")
    add("show importance report export", "run", **optional_run, help="default: the newest")
    add("query", "sql", metavar="SQL")
    add("diff", "old", **optional_run, help="default: the last but one")
    add("diff", "new", **optional_run, help="default: the newest")
    add("history", "claim", nargs="?", default="", help="a part of the claim or of its test's id")
    add("importance export", "--test", help="a part of the test's id")
    add("importance", "--metric", help="default: the test's first")
    add("importance", "--interactions", action="store_true", help="list pairs too")
    add("importance", "--without-failed", action="store_true", help="leave out failed points")
    add("report", "-o", "--output", type=Path, default="report.html", help="default: report.html")
    add("report", "--appendix", action="store_true", help="as .md; a .tex file always is one")
    add("export", "--against", metavar="ALGORITHM", help="mark the scores that differ from its")
    add("export", "-o", "--output", type=Path, required=True, help=".csv, .parquet, .tex or .md")
    chosen = each["export"].add_mutually_exclusive_group()
    chosen.add_argument("--metric", help="default: all, or for a table the run's first")
    chosen.add_argument("--sql", help="export this query's answer, not a run's scores")
    add("merge", "sources", nargs="+", metavar="SOURCE", help="a path or URL")
    add("replay", "run", type=_positive)
    add("prune", "--keep", type=_positive, default=10, help="the newest runs to keep (default: 10)")
    add("prune", "--yes", action="store_true", help="remove; otherwise only show")
    return parser
