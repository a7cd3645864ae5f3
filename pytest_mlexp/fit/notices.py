"""Keeping a fit's warnings as text, so that a reused fold can raise them again."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Iterable
from functools import cache

from pytest_mlexp.secrecy import scrub

MOST_A_FOLD = 10


def describe(caught: Iterable[warnings.WarningMessage]) -> str:
    distinct = dict.fromkeys(
        (each.category, str(each.message), each.filename, each.lineno)
        for each in caught
        if each.category is not ResourceWarning  # it comes from whatever was collected just then
    )
    entries = [
        (_ancestry(category), scrub(message), _module_of(filename), line)
        for category, message, filename, line in list(distinct)[:MOST_A_FOLD]
    ]
    return json.dumps(entries) if entries else ""


def raise_again(texts: Iterable[str]) -> None:
    """Issue each distinct warning once, as from the line that first issued it."""
    issued = set()
    for text in dict.fromkeys(filter(None, texts)):
        for ancestry, message, module, line in json.loads(text):
            if (ancestry[0], message) not in issued:
                issued.add((ancestry[0], message))
                filename = getattr(sys.modules.get(module), "__file__", None) or module
                warnings.warn_explicit(_rebuild(ancestry, message), None, filename, line, module)


def _ancestry(category: type) -> list[str]:
    kinds = [kind for kind in category.__mro__ if issubclass(kind, Warning)]
    return [f"{kind.__module__}:{kind.__name__}" for kind in kinds]


def _rebuild(ancestry: list[str], message: str) -> Warning:
    # Nothing is imported on a database's word: the nearest class already loaded stands in.
    for name in ancestry:
        module, _, attribute = name.partition(":")
        kind = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
        if isinstance(kind, type) and issubclass(kind, Warning):
            try:
                return kind(message)
            except TypeError:
                continue
    return UserWarning(message)


@cache
def _module_of(filename: str) -> str:
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") == filename:
            return name
    return "<unknown>"
