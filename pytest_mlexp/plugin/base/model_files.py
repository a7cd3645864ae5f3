"""Noting the files from which the base's tests load fitted models.

Files that git ignores are today's, so a model from one of them would be compared with itself.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pytest_mlexp.plugin.base.checkout import FITTED_MODELS

# These hand a path to compiled code, which opens it without an audit event.
_COMPILED_LOADERS = {
    "catboost": "CatBoost.load_model",
    "lightgbm": "Booster.__init__",
    "onnxruntime": "InferenceSession.__init__",
    "safetensors.torch": "safe_open",
    "torch": "jit.load",
    "xgboost": "Booster.load_model",
}


class _Read(NamedTuple):
    file: Path
    is_model: bool  # for certain. A pickle may hold data instead.


class ModelFiles:
    """The files that were read, and that hold or may hold a fitted model."""

    def __init__(self, base: Path) -> None:
        self.reads: list[_Read] = []
        self._base = base

    def install(self) -> None:
        for name in _COMPILED_LOADERS.keys() & sys.modules.keys():
            self._wrap_loader(sys.modules[name])

    def watched(self, spec: ModuleSpec | None) -> ModuleSpec | None:
        """Return the spec, having arranged to see what its library's compiled code loads."""
        if spec and spec.loader and spec.name in _COMPILED_LOADERS:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == spec.name:  # an importer may serve other modules too
                    self._wrap_loader(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec

    def note_open(self, file: str) -> None:
        if file.endswith(FITTED_MODELS):
            self._note(file, is_model=False)

    def borrowed(self) -> str | None:
        """Name a file that the base does not hold, if its fitted model may come from there."""
        others = [read for read in self.reads if not read.file.is_relative_to(self._base)]
        if len(others) < len(self.reads):  # the base held a model, so other pickles are its data
            others = [read for read in others if read.is_model]
        return others[-1].file.name if others else None

    def _wrap_loader(self, module: ModuleType) -> None:
        path, _, name = _COMPILED_LOADERS[module.__name__].rpartition(".")
        owner = attrgetter(path)(module) if path else module
        load: Callable[..., Any] = getattr(owner, name)

        @functools.wraps(load, updated=())
        def noting(*arguments: Any, **options: Any) -> Any:
            for each in (*arguments, *options.values()):
                if isinstance(each, str | os.PathLike) and os.path.isfile(each):
                    self._note(os.fspath(each), is_model=True)
            return load(*arguments, **options)

        setattr(owner, name, noting)

    def _note(self, file: str, *, is_model: bool) -> None:
        if "site-packages" not in file:
            self.reads.append(_Read(Path(file).resolve(), is_model))
