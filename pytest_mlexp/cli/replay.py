"""Running a recorded run again.

The database may be someone else's, so its arguments are not trusted: pytest has options that
import any module (-p) or empty any folder (--basetemp).
"""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pytest_mlexp.cli.diff import compare
from pytest_mlexp.cli.output import say
from pytest_mlexp.cli.project import find_project
from pytest_mlexp.errors import UsageError
from pytest_mlexp.store import RunRow, Store
from pytest_mlexp.store.backends.location import is_url
from pytest_mlexp.words import command_line

_SELECTING = ("-k", "-m", "--deselect", "--ignore", "--ignore-glob")
_OPTIONS = (*_SELECTING, "--import-mode", "--mlexp-threads")
_SWITCHES = ("--mlexp-stop-early", "--mlexp-all-folds")


def find_untrusted(arguments: Sequence[str], root: Path) -> str | None:
    """Return the first argument that is no test path under the root and no selection option."""
    words = iter(arguments)
    for word in words:
        option, joined, value = word.partition("=")
        if option in _OPTIONS:
            trusted = _plain(value if joined else next(words, "-"))
        else:
            trusted = word in _SWITCHES or _is_test_path(word, root)
        if not trusted:
            return word
    return None


def _plain(value: str) -> bool:
    # pytest reads more arguments from a file named after an @.
    return not value.startswith(("-", "@")) and "\0" not in value


def _is_test_path(word: str, root: Path) -> bool:
    path = word.partition("::")[0]
    return _plain(word) and (root / path).resolve().is_relative_to(root.resolve())


def _arguments(run: RunRow, root: Path) -> list[str]:
    if run.arguments is None:
        raise UsageError(
            f"Run {run.run_id} came from a Lab outside pytest. Run its script again, "
            f"then `mlexp diff {run.run_id}`."
        )
    arguments = [*run.arguments, "--mlexp", f"--mlexp-seed={run.seed}", "--mlexp-fresh"]
    if (untrusted := find_untrusted(run.arguments, root)) is not None:
        raise UsageError(
            f"Run {run.run_id} had {untrusted!r}, which is neither a test path in {root} nor a "
            "selection option. If you trust this command, run it there yourself, then "
            f"`mlexp diff {run.run_id}`:\n  {command_line(['pytest', *arguments])}"
        )
    return arguments


def replay(store: Store, options: Namespace) -> int:
    old = store.run(options.run)
    root = find_project()[0]
    arguments = _arguments(old, root)
    location = options.db if is_url(options.db) else Path(options.db).expanduser().resolve()
    shown = store.label if is_url(location) else location
    say(f"in {root}: {command_line(['pytest', *arguments, f'--mlexp-db={shown}'])}")
    sys.stdout.flush()

    known = set(store.run_ids())
    command = [sys.executable, "-m", "pytest", *arguments, f"--mlexp-db={location}"]
    status = subprocess.run(command, cwd=root, check=False).returncode
    new = _new_run(store, known, old)
    if new is None:
        raise UsageError(f"pytest ended with status {status} and recorded no run; see its output.")
    say("")
    if compare(store, old, new, options.limit) or (status != 0 and old.status == "passed"):
        say("", f"Run {old.run_id} did not reproduce.")
        return 1
    say(f"Run {old.run_id} reproduced.")
    return 0


def _new_run(store: Store, known: set[int], old: RunRow) -> RunRow | None:
    """Find the replay among the runs that others may have recorded meanwhile."""
    runs = [store.run(run_id) for run_id in store.run_ids() if run_id not in known]
    runs = [run for run in runs if run.seed == old.seed and run.status != "running"]
    return max(runs, key=lambda run: run.arguments == old.arguments, default=None)
