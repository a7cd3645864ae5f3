"""The state of the files, environment variables and settings that a fit read."""

import json
import os
from collections.abc import Callable, Mapping

from pytest_mlexp.fingerprint.paths import ABSENT, file_digest, locate, portable
from pytest_mlexp.fingerprint.settings import settings_state
from pytest_mlexp.hashing import digest
from pytest_mlexp.secrecy import slow_digest

ALL_VARIABLES = "*"
# Starts the name of an input whose state cannot be read. It holds only for the call that met it.
UNSEEN = "unseen:"
# The shell, pytest and the thread cap set these anew for each command, test, worker or fit.
_PASSING_VARIABLES = ("PYTEST_", "PWD", "OLDPWD", "SHLVL", "LOKY_MAX_CPU_COUNT")


def as_text(inputs: Mapping[str, str]) -> str:
    return json.dumps(inputs, sort_keys=True, separators=(",", ":")) if inputs else ""


def inputs_hold(text: str, call: str = "", *, anywhere: bool = False) -> bool:
    """Say whether the inputs that `Watch.text` recorded are the same now, for this call.

    What is unseen must have met this environment and working directory, unless `anywhere`.
    """
    return all(
        state.startswith(f"{call}:")
        if anywhere and name.startswith(UNSEEN)
        else state == state_of(name, call)
        for name, state in json.loads(text or "{}").items()
    )


def unseen_causes(text: str) -> list[str]:
    """Return why folds with these inputs serve one call only, such as "starts a process"."""
    names = json.loads(text) if UNSEEN in text else ()
    return [name.removeprefix(UNSEEN) for name in names if name.startswith(UNSEEN)]


def kept_to_call(text: str, call: str) -> str:
    """Return the inputs with one more, which holds for this call alone."""
    name = f"{UNSEEN}differs between two calls"
    return as_text(json.loads(text or "{}") | {name: state_of(name, call)})


def input_ingredients(text: str) -> dict[str, str]:
    """Return those of the inputs that are worth comparing with another run's."""
    inputs = json.loads(text or "{}")
    return {name: state for name, state in inputs.items() if state and not name.startswith(UNSEEN)}


def current_inputs(text: str) -> dict[str, str]:
    """Return the present state of the inputs that `Watch.text` recorded."""
    return {name: state_of(name) for name in json.loads(text or "{}")}


def state_of(name: str, call: str = "") -> str:
    if name.startswith(UNSEEN):
        # Another worker may fit for the call, if what it starts would inherit the same.
        return f"{call}:{digest(_variable(ALL_VARIABLES), state_of('cwd:'))}"
    kind, _, subject = name.partition(":")
    return _STATES[kind](subject)


def _variable(name: str) -> str:
    if name == ALL_VARIABLES:
        names = sorted(key for key in os.environ if not key.startswith(_PASSING_VARIABLES))
        return slow_digest(json.dumps([(key, os.environ[key]) for key in names if key != "_"]))
    value = os.environ.get(name)
    return ABSENT if value is None else slow_digest(f"{name}={value}")


def _existence(name: str) -> str:
    path = locate(name)
    return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else ABSENT


def _listing(name: str) -> str:
    try:
        return digest(sorted(set(os.listdir(locate(name))) - {"__pycache__"}))
    except OSError:
        return ABSENT


def _tree(name: str) -> str:
    """Return a digest of a file, or of all the files in a folder and below it."""
    top = locate(name)
    files = [
        os.path.join(folder, file)
        for folder, _, files in os.walk(top, followlinks=True)
        for file in files
        if "__pycache__" not in folder
    ]
    return digest([(file.removeprefix(top), file_digest(file)) for file in sorted([top, *files])])


def _log(name: str) -> str:
    """SQLite's log holds the newest rows. Any reader leaves an empty one while it is connected."""
    path = locate(name)
    return file_digest(path) if os.path.isfile(path) and os.path.getsize(path) else ABSENT


_STATES: dict[str, Callable[[str], str]] = {
    "env": _variable,
    "file": lambda name: file_digest(locate(name)),
    "declared": _tree,
    "log": _log,
    "settings": settings_state,
    "exists": _existence,
    "listing": _listing,
    "cwd": lambda _: digest(portable(os.getcwd())),
}
