"""Short descriptions of values, equal in every process, for names and levels."""

from __future__ import annotations

import dis
import inspect
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pytest_mlexp.data.content import content_key
from pytest_mlexp.hashing import digest

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_MAX_DEPTH = 6


def describe(value: Any, depth: int = 0) -> str:
    """Return something like `repr(value)`, without addresses or the order of a set."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, PurePath):
        value = value.as_posix()
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    if depth > _MAX_DEPTH:
        return "..."
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(value):
        return f"{type(value).__name__}-{content_key(value)[:8]}"
    if isinstance(value, Mapping):
        pairs = (f"{describe(k, depth + 1)}: {describe(v, depth + 1)}" for k, v in value.items())
        return f"{{{', '.join(sorted(pairs))}}}"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(describe(item, depth + 1) for item in value))}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(describe(item, depth + 1) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    return _describe_object(value, depth)


def preview(values: Iterable[Any], limit: int = 12) -> str:
    """List some values for a message."""
    shown = [repr(value) for value in values]
    return ", ".join(shown[:limit]) + (f", ... ({len(shown)} in all)" if shown[limit:] else "")


def without_addresses(value: object) -> str:
    return _ADDRESS.sub("", repr(value))


def describe_call(
    name: str, keywords: Mapping[str, Any], positional: Iterable[Any] = (), depth: int = 0
) -> str:
    """Return `name(a, b=2)`, with the keywords in alphabetical order."""
    arguments = [describe(value, depth + 1) for value in positional]
    arguments += [f"{key}={describe(keywords[key], depth + 1)}" for key in sorted(keywords)]
    return f"{name}({', '.join(arguments)})"


def _describe_object(value: Any, depth: int) -> str:
    kind: Any = type(value)
    if isinstance(value, partial):
        return describe_call(describe(value.func, depth + 1), value.keywords, value.args, depth)
    if isinstance(value, FunctionType):
        return _describe_function(value, depth)
    if isinstance(value, CodeType):
        return describe([value.co_names, value.co_consts, _operators(value)], depth)
    if inspect.isclass(value) or inspect.isroutine(value):
        return str(value.__name__)
    if hasattr(value, "get_params"):
        return describe_call(kind.__name__, _changed_parameters(value), depth=depth)
    if kind.__repr__ is object.__repr__:
        public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
        return describe_call(kind.__name__, public, depth=depth)
    return without_addresses(value)


def _describe_function(function: FunctionType, depth: int) -> str:
    """Lambdas and closures share their names, so they get a suffix that tells them apart."""
    name = function.__name__
    if name != "<lambda>" and not (function.__closure__ and "<locals>" in function.__qualname__):
        return name
    captured = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            captured.append(cell.cell_contents)
    # Mutable captures, such as a list of calls, would give another name each time.
    captured = [item for item in captured if not isinstance(item, list | dict | set)]
    code = function.__code__ if name == "<lambda>" else None
    suffix = digest(describe([code, function.__defaults__, captured], depth))[:6]
    return f"{name.strip('<>')}-{suffix}"


def _operators(code: CodeType) -> list[str]:
    """Return what tells `x + 1` from `x - 1`. Bytecode itself varies with Python's version."""
    return [
        step.argrepr if step.opname == "BINARY_OP" else step.argval
        for step in dis.get_instructions(code)
        if step.opname in ("BINARY_OP", "COMPARE_OP")
    ]


def _changed_parameters(estimator: Any) -> dict[str, Any]:
    declared = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in declared or not _is_default(value, declared[name].default)
    }


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) and repr(value) == repr(default))
