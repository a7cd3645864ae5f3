import importlib
import itertools
import sys
import textwrap

import pytest

from pytest_mlexp.fingerprint import paths, set_root
from pytest_mlexp.fingerprint.watching import memory

PRELUDE = """\
import dataclasses, enum, functools, importlib, json, logging, os, random, re, sys, threading
import typing
from pathlib import Path
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Write modules to a new folder and import `model` from there, as a new process would."""
    numbers = itertools.count()
    monkeypatch.setattr(paths, "_root", None)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        memory._by_key.clear()
        memory._by_ingredient.clear()
        for name, module in list(sys.modules.items()):
            if name == "pkg" or str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]

    def load(model, files=None):
        forget()
        folder = tmp_path / f"checkout{next(numbers)}"
        for name, text in {"model.py": PRELUDE + textwrap.dedent(model), **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text))
        monkeypatch.setattr(sys, "path", [str(folder), *original_path])
        monkeypatch.chdir(folder)
        set_root(folder)
        return importlib.import_module("model")

    original_path = list(sys.path)
    yield load
    forget()
