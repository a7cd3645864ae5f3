"""An object's key, with the named ingredients that explain it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np
import sklearn

from pytest_mlexp._compat.introspection import ESTIMATOR_SETTINGS
from pytest_mlexp.fingerprint.inputs import UNSEEN
from pytest_mlexp.fingerprint.libraries import FAMILIAR, PLAIN
from pytest_mlexp.fingerprint.origins import core_versions, versions
from pytest_mlexp.fingerprint.paths import portable
from pytest_mlexp.fingerprint.reach import Reach
from pytest_mlexp.fingerprint.settings import DISPLAY_SETTINGS, RESULT_SETTINGS
from pytest_mlexp.fingerprint.values import SCALARS, without_links
from pytest_mlexp.hashing import digest
from pytest_mlexp.secrecy import redact

_DISPLAY_SETTINGS = ("display", "print_changed_only")
_LONGEST_PARAMETER = 60


@dataclass(frozen=True)
class Fingerprint:
    """All that decides how an object behaves.

    `key` is None if some part cannot be inspected, and `obstacle` then says which. `ingredients`
    explains the key under the names "parameter:NAME", "code:FILE:NAME", "file:PATH",
    "package:NAME" and, for the object's attributes as a whole, "state"; it holds no secrets.
    `modules` names the project modules that were reached, and `libraries` the distributions.
    """

    key: str | None
    ingredients: Mapping[str, str]
    modules: frozenset[str]
    obstacle: str | None
    libraries: frozenset[str] = frozenset()

    @property
    def is_plain(self) -> bool:
        """Whether nothing but the key and the data can decide the outcome."""
        return not self.modules and self.libraries <= PLAIN

    @property
    def is_familiar(self) -> bool:
        """Whether it is known which global settings its libraries have."""
        return self.libraries <= FAMILIAR


def fingerprint(value: object) -> Fingerprint:
    """Fingerprint an estimator, scorer, splitter, factor or function, or a tuple of them.

    Project modules that its functions import are imported now.
    """
    return examine(value).fingerprint


class Examined(NamedTuple):
    """A fingerprint with what was found on the way, which watching a fit needs."""

    value: object
    fingerprint: Fingerprint
    paths: set[str]
    cached_functions: dict[Any, str]
    implied_inputs: list[str]  # global settings and compiled readers, whose use raises no event


def examine(value: object) -> Examined:
    reach = Reach()
    structure = reach.key(value)
    packages = dict(core_versions())
    for library in reach.libraries:
        packages |= versions(library)
    key = digest(structure, sorted(packages.items()))

    ingredients = {f"package:{name}": packages[name] for name in sorted(packages)}
    ingredients |= {f"file:{name}": content for name, content in reach.files.items()}
    for name, text in reach.definitions:
        ingredients[name] = digest(ingredients.get(name), without_links(text))[:16]
    ingredients["state"] = digest(without_links(reach.form_of(value)))[:16]
    modules = frozenset(reach.modules)
    for part in value if type(value) is tuple else (value,):
        for name, parameter in _parameters(part, "", set()):
            ingredients[f"parameter:{name}"] = _show(name, parameter, reach)
    libraries = frozenset(library.name for library in reach.libraries)
    obstacle, mentioned = reach.obstacle, reach.mentioned
    found = Fingerprint(None if obstacle else key, ingredients, modules, obstacle, libraries)
    implied = list(RESULT_SETTINGS)
    if modules:
        implied += [f"{UNSEEN}uses {name}" for name in mentioned.unseen_readers()]
        if not mentioned.everything.isdisjoint(("get_option", "options")):
            implied.append(DISPLAY_SETTINGS)
    return Examined(value, found, reach.paths, reach.cached_functions, implied)


def config_ingredients() -> dict[str, str]:
    """Return the settings of scikit-learn that can change a result, as "config:NAME"."""
    settings = sklearn.get_config().items()
    return {f"config:{name}": repr(v) for name, v in settings if name not in _DISPLAY_SETTINGS}


def _parameters(owner: object, prefix: str, seen: set[int]) -> Iterator[tuple[str, object]]:
    """Yield parameters under their nested names, ten times quicker than `get_params` does."""
    if isinstance(owner, type | FunctionType) or id(owner) in seen:
        return
    seen = seen | {id(owner)}
    for name, value in getattr(owner, "__dict__", {}).items():
        if name in ESTIMATOR_SETTINGS:
            yield prefix + ESTIMATOR_SETTINGS[name], value
        elif not name.startswith("_") and not name.endswith("_"):
            yield prefix + name, value
            if _is_estimator(value):
                yield from _parameters(value, f"{prefix}{name}__", seen)
            elif _is_steps(value):
                for step, estimator, *_ in value:
                    yield prefix + step, estimator
                    yield from _parameters(estimator, f"{prefix}{step}__", seen)


def _is_estimator(value: object) -> bool:
    return type(value) not in SCALARS and hasattr(type(value), "get_params")


def _is_steps(value: Any) -> bool:
    return (
        type(value) is list
        and all(type(step) is tuple and len(step) > 1 and type(step[0]) is str for step in value)
        and any(_is_estimator(step[1]) for step in value)
    )


def _show(name: str, value: Any, reach: Reach) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike | str):
        value = portable(str(value))
    if _is_plain(value):
        text = redact(name, repr(value))
        if len(text) <= _LONGEST_PARAMETER:
            return text
    if isinstance(value, type | FunctionType | BuiltinFunctionType):
        return value.__name__
    if _is_estimator(value):
        return type(value).__name__  # its parameters have entries of their own
    if _is_steps(value):
        return _show(name, [step[0] for step in value], reach)
    return f"<{type(value).__name__} {digest(without_links(reach.form_of(value)))[:8]}>"


def _is_plain(value: Any, depth: int = 3) -> bool:
    kind = type(value)
    if kind in (list, tuple, dict) and depth and len(value) < _LONGEST_PARAMETER:
        parts = [*value, *value.values()] if kind is dict else value
        return all(_is_plain(part, depth - 1) for part in parts)
    return kind in SCALARS or kind is str
