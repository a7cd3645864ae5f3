"""Writing a revision's files to a folder, without touching the repository or its working tree."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from importlib.machinery import all_suffixes
from pathlib import Path
from typing import NamedTuple

from pytest_mlexp.errors import UsageError

_PICKLES = (".pkl", ".pickle", ".joblib", ".dill", ".sav", ".skops")
FITTED_MODELS = (*_PICKLES, ".model", ".pt", ".pth", ".ckpt", ".keras", ".onnx", ".cbm", ".ubj")
# The base's tests may read today's data, but nothing of today's that could define a model.
MODEL_FILES = (".py", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".json", *FITTED_MODELS)

_FETCH = "Run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`."


class Checkout(NamedTuple):
    """A revision's files, beside the working tree that they mirror."""

    name: str  # the revision, as it was given
    commit: str
    today: Path  # the top of the working tree
    folder: Path
    changed: frozenset[str]  # the files that differ between the two, from their tops
    modules: tuple[str, ...]  # the working tree's Python files

    def at_base(self, path: Path) -> Path:
        """Return where a path of the working tree lies in the base. Others stay as they are."""
        real = path.resolve()
        return (
            self.folder / real.relative_to(self.today) if real.is_relative_to(self.today) else path
        )


def check_out(name: str, root: Path, folder: Path) -> Checkout:
    """Write the revision of the repository around `root` below `folder`."""
    today = Path(_git(root, "rev-parse", "--show-toplevel").rstrip("\n")).resolve()
    commit = _commit(name, today)
    tree = folder.resolve() / "base" / today.name
    _write(today, commit, tree, folder / "index")
    _link_ignored(today, tree)
    changed = _git(today, "diff-index", "--name-only", "-z", commit, "--")
    modules = _git(today, "ls-files", "--cached", "--others", "--exclude-standard", "-z", "*.py")
    return Checkout(name, commit, today, tree, frozenset(_names(changed)), _names(modules))


def _names(output: str) -> tuple[str, ...]:
    return tuple(filter(None, output.split("\0")))


def _commit(name: str, repository: Path) -> str:
    try:
        found = _git(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except UsageError:
        if _git(repository, "rev-parse", "--is-shallow-repository").strip() == "true":
            way = f"This is a shallow clone, which may lack it. {_FETCH}"
        else:
            way = "Fetch it first. A branch that is not checked out is named like origin/main."
        raise UsageError(f"--mlexp-base: git knows no revision {name!r}. {way}") from None
    return found.strip()


def _write(repository: Path, commit: str, tree: Path, index: Path) -> None:
    # `git archive` would leave out what is marked export-ignore, which tests often are.
    tree.mkdir(parents=True, exist_ok=True)
    _git(repository, "-c", "core.splitIndex=false", "read-tree", commit, index=index)
    _git(repository, "checkout-index", "--all", f"--prefix={tree.as_posix()}/", index=index)
    for line in _names(_git(repository, "ls-files", "--stage", "-z", index=index)):
        if line.startswith("160000 "):  # the mode of a submodule
            fields, _, path = line.partition("\t")
            if (repository / path / ".git").exists():
                _write(repository / path, fields.split()[1], tree / path, index)


def _link_ignored(today: Path, tree: Path) -> None:
    """Let the base's tests find what no revision holds, such as the data that they load."""
    others = ("ls-files", "--others", "--exclude-standard", "-z")
    ignored = _names(_git(today, *others, "--ignored", "--directory"))
    # An ignored .py file is generated, as _version.py is. Other code is, or comes from, today's.
    code = tuple(all_suffixes())
    names = [name for name in ignored if name.endswith(".py") or not name.endswith(code)]
    uncommitted = _names(_git(today, *others))
    names += [name for name in uncommitted if not name.endswith(code + MODEL_FILES)]
    for name in names:
        link = tree / name
        if "__pycache__" not in name and not link.exists() and link.parent.resolve() == link.parent:
            with suppress(OSError):  # where links are not allowed, a test that needs one says so
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(today / name)


def _git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    environment = {**os.environ, "GIT_INDEX_FILE": str(index)} if index else None
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=folder,
            env=environment,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise UsageError(f"--mlexp-base needs git, which cannot be run: {error}") from None
    if done.returncode:
        raise UsageError(
            f"--mlexp-base: git failed in {folder}: {os.fsdecode(done.stderr).strip()}"
        )
    return os.fsdecode(done.stdout)
