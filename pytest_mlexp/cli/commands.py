"""Opening the database, and the subcommands that only pass it on."""

import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack

from pytest_mlexp.cli.diff import diff
from pytest_mlexp.cli.export import export
from pytest_mlexp.cli.importance import importance
from pytest_mlexp.cli.listing import history, runs, show
from pytest_mlexp.cli.output import print_rows, say
from pytest_mlexp.cli.project import find_project
from pytest_mlexp.cli.replay import replay
from pytest_mlexp.store import Store, merging, pruning
from pytest_mlexp.words import counted


def dispatch(options: Namespace) -> int:
    """Open the databases, run the subcommand, and return its exit status."""
    options.db = options.db or find_project()[1]
    with ExitStack() as stack:
        # Sources are opened first, so that a mistyped one leaves no half-merged database.
        sources = getattr(options, "sources", ())
        options.sources = [stack.enter_context(Store(each, create=False)) for each in sources]
        store = stack.enter_context(Store(options.db, create=bool(options.sources)))
        try:
            return _COMMANDS[options.command](store, options) or 0
        finally:
            for each in (*options.sources, store):
                say(*(f"mlexp: {note}" for note in each.notes), file=sys.stderr)


def query(store: Store, options: Namespace) -> None:
    print_rows(*store.query(options.sql), options.format)


def report(store: Store, options: Namespace) -> None:
    from pytest_mlexp.report import write_report

    run_id = store.run(options.run).run_id
    write_report(store, run_id, options.output, appendix=options.appendix)
    say(f"Wrote the report of run {run_id} to {options.output}")


def merge(store: Store, options: Namespace) -> None:
    for source in options.sources:
        merged = merging.merge(store, source)
        added = f"{counted(merged.runs, 'run')} and {counted(merged.folds, 'fold')}"
        say(f"{source.label}: added {added} to {store.label}")
        if merged.conflicts:
            say(f"  {counted(merged.conflicts, 'fold')} had other scores; the later run's are kept")
        if merged.running:
            say(f"  {counted(merged.running, 'run')} not over yet; merge again afterwards")


def prune(store: Store, options: Namespace) -> None:
    pruned = pruning.prune(store, options.keep, remove=options.yes)
    ids = f" (up to run {pruned.runs[-1]})" if pruned.runs else ""
    say(
        f"{'Removed' if options.yes else 'Would remove'} {counted(len(pruned.runs), 'run')}{ids}, "
        f"{counted(pruned.claims, 'claim')} and {counted(pruned.folds, 'fold')} "
        f"from {store.label}, keeping {counted(pruned.kept_runs, 'run')} and "
        f"{counted(pruned.kept_folds, 'fold')}."
    )
    if not options.yes and (pruned.runs or pruned.folds):
        say("Nothing was changed. Add --yes to remove them.")


# Each function has the name of its subcommand.
_COMMANDS: dict[str, Callable[[Store, Namespace], int | None]] = {
    run.__name__: run
    for run in (runs, show, query, diff, history, importance, report, export, merge, replay, prune)
}
