"""Keeping today's code out of the base's process.

An editable install, PYTHONPATH, or an installed copy of the project would each import today's code
under the base's tests, and the model would be compared with itself.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from pytest_mlexp.plugin.base.checkout import MODEL_FILES, Checkout
from pytest_mlexp.plugin.base.model_files import ModelFiles

_SITE_FOLDERS = {"site-packages", "dist-packages"}
_OWN_FOLDER = Path(__file__).resolve().parents[2]


class BaseImports:
    """An import finder that turns the project's modules to the base's, and notes what gets past."""

    def __init__(self, checkout: Checkout) -> None:
        self.leaks: list[str] = []  # today's files that were run or read all the same
        self.model_files = ModelFiles(checkout.folder)
        self._checkout = checkout
        self._names = {part for name in checkout.modules for part in name[:-3].split("/")}
        self._names.discard(_OWN_FOLDER.name)
        self._changed = {
            str(checkout.today / name) for name in checkout.changed if name.endswith(MODEL_FILES)
        }

    def install(self, path: Sequence[str], root: Path) -> None:
        """Take today's import path, with the base's folders in place of the project's."""
        at_base = self._checkout.at_base
        sys.path[:] = [str(at_base(Path(e))) if self._is_todays(Path(e)) else e for e in path]
        # In case the project has moved to or from a src/ layout since.
        sys.path += [str(root), str(root / "src")]
        for module in list(sys.modules.values()):
            self._note_code(getattr(module, "__file__", None) or "")
        self.model_files.install()
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        source = self._source(spec) if spec else None
        if source is None:
            return self.model_files.watched(spec)
        moved = self._checkout.at_base(source)
        if moved.is_file():
            depth = name.count(".") + (source.name == "__init__.py")
            sys.path.insert(0, str(moved.parents[depth]))  # for the processes that a fit starts
            return importlib.util.spec_from_file_location(name, moved)
        folders = [e for e in path or sys.path if Path(e).is_relative_to(self._checkout.folder)]
        if found := PathFinder.find_spec(name, folders):
            return found
        raise ModuleNotFoundError(f"No module named {name!r} in {self._checkout.name}", name=name)

    def _source(self, spec: ModuleSpec) -> Path | None:
        """Return the file of the working tree that a module is, or is an installed copy of."""
        if not (spec.has_location and spec.origin):
            return None
        file = Path(spec.origin)
        if _SITE_FOLDERS.isdisjoint(file.parts):
            return file.resolve() if self._is_todays(file) else None
        if spec.name.partition(".")[0] not in self._names or not file.is_file():
            return None
        depth = spec.name.count(".") + (file.name == "__init__.py")
        entry = f"/{file.relative_to(file.parents[depth]).as_posix()}"
        for name in (each for each in self._checkout.modules if f"/{each}".endswith(entry)):
            source = self._checkout.today / name
            if source.is_file() and source.read_bytes() == file.read_bytes():
                return source
        return None

    def _is_todays(self, path: Path) -> bool:
        if path.is_relative_to(self._checkout.folder):  # it may link to a generated file
            return False
        real = path.resolve()
        is_installed = not _SITE_FOLDERS.isdisjoint(real.parts) or real.is_relative_to(_OWN_FOLDER)
        is_python = real.is_relative_to(Path(os.__file__).resolve().parent)
        return real.is_relative_to(self._checkout.today) and not (is_installed or is_python)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._note_code(getattr(arguments[0], "co_filename", ""))
        elif event == "open" and (file := str(arguments[0])).endswith(MODEL_FILES):
            if file in self._changed:
                self.leaks.append(file)
            self.model_files.note_open(file)

    def _note_code(self, file: str) -> None:
        if os.path.isabs(file) and "site-packages" not in file and self._is_todays(Path(file)):
            self.leaks.append(file)
