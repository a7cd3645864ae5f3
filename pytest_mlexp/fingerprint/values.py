"""A value's canonical form: text that is equal only for values that behave alike.

Pickles will not do. They name functions instead of showing them, and they depend on the order of
sets and on which equal objects happen to be one object.
"""

import copyreg
import io
import logging
import os
import random
import re
import sys
import threading
import types
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property, lru_cache, partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from pytest_mlexp._compat.introspection import REQUESTS_MODULE
from pytest_mlexp.data.content import content_key
from pytest_mlexp.data.describe import without_addresses
from pytest_mlexp.fingerprint.origins import library_of_module
from pytest_mlexp.fingerprint.patches import is_mock
from pytest_mlexp.fingerprint.paths import could_name_file, file_digest, portable
from pytest_mlexp.hashing import digest
from pytest_mlexp.secrecy import is_secret_name, slow_digest

SCALARS = frozenset({type(None), bool, int, float, complex, bytes, type(...), range})
CACHED_FUNCTION = type(lru_cache(len))

_LINK = re.compile("\0[^\0]*\0")
_LONGEST_TEXT = 4000
# These serve a fit without deciding its outcome, and their state differs in every process.
_INERT = (
    logging.Logger,
    logging.LoggerAdapter,
    logging.Handler,
    type(threading.Lock()),
    type(threading.RLock()),
    threading.Condition,
    threading.Semaphore,
    type(os.environ),  # what is read from it is recorded while fitting
)
_GLOBAL_GENERATORS = (np.random.rand.__self__, random.random.__self__)  # type: ignore[attr-defined]
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    partial: ("func", "args", "keywords", "__dict__"),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    types.MemberDescriptorType: ("__name__",),
    types.GetSetDescriptorType: ("__name__",),
}


def link(target: object) -> str:
    """Mark text that belongs in the key, but not in the digest that explains one definition."""
    return f"\0{target}\0"


def without_links(text: str) -> str:
    return _LINK.sub("", text)


class Canonicalizer(ABC):
    """Gives the canonical form of data. A subclass gives that of code.

    One instance serves one fingerprint. It remembers each object's form, so that shared and
    circular references are visited once, and collects the strings and files that it meets.
    `obstacle` names the first thing that has no form, which leaves the fingerprint without a key.
    """

    def __init__(self) -> None:
        self.obstacle: str | None = None
        self.paths: set[str] = set()  # strings that may name files
        self.texts: set[str] = set()  # all strings, since any may be a formula
        self.files: dict[str, str] = {}  # digests of the files that a library estimator is given
        self._forms: dict[int, tuple[object, str]] = {}  # holds the value, so its id stays taken
        self._depths: dict[int, int] = {}
        self._in_library_estimator = False

    @abstractmethod
    def form_of_code(self, value: Any) -> str:
        """Return the form of a function, a class or a module."""

    def give_up(self, obstacle: str) -> str:
        """Note why there can be no key, and return a stand-in for the missing form."""
        self.obstacle = self.obstacle or obstacle
        return "?"

    def form_of(self, value: Any) -> str:
        kind = type(value)
        if kind in SCALARS:
            return repr(value)
        if kind is str:
            self.texts.add(value)
            return self._path(value) if could_name_file(value) else repr(value)
        identity = id(value)
        if identity in self._forms:
            return self._forms[identity][1]
        if identity in self._depths:
            return f"cycle({len(self._depths) - self._depths[identity]})"
        self._depths[identity] = len(self._depths)
        try:
            text = self._compound(value, kind)
        except Exception as error:  # objects run their own code when they are taken apart
            text = self.give_up(f"a {kind.__name__} cannot be inspected ({type(error).__name__})")
        del self._depths[identity]
        if len(text) > _LONGEST_TEXT:
            text = digest(without_links(text)) + link(digest(text))
        self._forms[identity] = value, text
        return text

    def forms_of(self, values: Iterable[object]) -> str:
        return ",".join(map(self.form_of, values))

    def form_of_attributes(self, attributes: Mapping[str, object]) -> str:
        return ",".join([self.form_of_named(name, attributes[name]) for name in sorted(attributes)])

    def form_of_named(self, name: str, value: object) -> str:
        # A short password could be guessed from a quick digest that it went into.
        is_secret = type(value) is str and is_secret_name(name)
        return f"{name!r}={slow_digest(repr(value)) if is_secret else self.form_of(value)}"

    def _path(self, text: str) -> str:
        name = portable(text)
        if not self._in_library_estimator:
            self.paths.add(text)
        elif os.path.isfile(text):  # a library's own reading is not watched
            self.files[name] = file_digest(text)
        return repr(text) if name == text else f"root/{name!r}"

    def _compound(self, value: Any, kind: type) -> str:
        if kind is tuple or kind is list:
            if SCALARS.issuperset(map(type, value)):
                return repr(value)
            return f"{kind.__name__}({self.forms_of(value)})"
        if kind is dict or kind is types.MappingProxyType:
            return f"dict({self.forms_of(part for item in list(value.items()) for part in item)})"
        if kind in (types.FunctionType, types.BuiltinFunctionType, CACHED_FUNCTION) or issubclass(
            kind, type | types.ModuleType
        ):
            return self.form_of_code(value)
        if kind in _WRAPPERS:
            parts = (getattr(value, name) for name in _WRAPPERS[kind])
            return f"{kind.__name__}({self.forms_of(parts)})"
        if is_mock(value):
            return self.give_up("a mock has no fixed behaviour")
        if isinstance(value, _INERT) or any(value is each for each in _GLOBAL_GENERATORS):
            return "ambient"
        if isinstance(value, io.IOBase) and (
            value in (sys.stdout, sys.stderr) or not value.readable()
        ):
            return "ambient"
        return f"{self.form_of(kind)}({self._content(value)})"

    def _content(self, value: Any) -> str:
        if isinstance(value, set | frozenset):
            members = sorted(value, key=without_addresses)
            return self.forms_of([*members, getattr(value, "__dict__", None)])
        if isinstance(value, PurePath):
            return self._path(str(value))
        if isinstance(value, Enum):
            return self.forms_of([value.name, value.value])
        if isinstance(value, weakref.ref):
            return self.form_of(value())
        if type(value) in (np.ndarray, np.memmap):
            if value.dtype.hasobject:  # it may hold project code
                return self.forms_of([value.dtype, value.shape, value.ravel().tolist()])
            return content_key(value)
        if type(value) in (pd.DataFrame, pd.Series):
            return content_key(value)  # it refuses a table that holds project code
        return self._instance(value)

    def _instance(self, value: Any) -> str:
        kind = type(value)
        package = str(kind.__module__).partition(".")[0]
        if package in ("joblib", "numba") and hasattr(value, "__wrapped__"):
            # These caches and compilers hold time stamps and random identifiers.
            return self.forms_of([value.__wrapped__, getattr(value, "targetoptions", None)])
        if kind is np.ufunc and value.__name__.endswith("(vectorized)"):
            return self.give_up("numpy.frompyfunc hides its function")
        if package == "sklearn" and kind.__name__ in ("KDTree", "BallTree"):
            # Their pickles count the queries that they have answered.
            return self.forms_of([part for part in value.__getstate__() if type(part) is not int])
        if package == "torch" and isinstance(value, sys.modules["torch"].Tensor):
            # A tensor's pickle holds the address of its storage.
            flat = value.detach().cpu().to_dense().contiguous().flatten()
            content = flat.view(sys.modules["torch"].uint8).numpy()
            return self.forms_of([str(value.dtype), value.requires_grad, (*value.shape,), content])
        is_library = library_of_module(kind.__module__) is not None
        outer = self._in_library_estimator
        if not is_library or hasattr(kind, "get_params"):
            self._in_library_estimator = is_library
        try:
            if outer and package == "scipy" and hasattr(value, "dist") and hasattr(value, "kwds"):
                # A search draws with its own generator, not with the distribution's.
                return self.forms_of([type(value.dist), value.dist.name, value.args, value.kwds])
            if kind.__module__ == REQUESTS_MODULE and hasattr(value, "owner"):
                return self.form_of_attributes(vars(value) | {"owner": None})  # for messages only
            # A project's `__getstate__` may leave out what its methods use.
            hides = not is_library and _has_own_pickling(kind)
            return self._reduced(value) + (self._state(vars(value)) if hides else "")
        finally:
            self._in_library_estimator = outer

    def _reduced(self, value: Any) -> str:
        reducer: Any = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return self.form_of_global(value, reduced)
        padded: tuple[Any, ...] = (*reduced, None, None, None)
        build, arguments, state, items, pairs = padded[:5]
        if build is copyreg.__newobj__:  # type: ignore[attr-defined]
            build = None
        parts = self.forms_of([build, *arguments, list(items or ()), list(pairs or ())])
        return f"{parts};{self._state(state)}"

    @abstractmethod
    def form_of_global(self, value: Any, name: str) -> str:
        """Return the form of an object that is pickled by its name, such as a compiled function."""

    def _state(self, state: object) -> str:
        if type(state) is dict and all(type(name) is str for name in state):
            return self.form_of_attributes(state)
        return self.form_of(state)


def _has_own_pickling(kind: type) -> bool:
    return kind.__dictoffset__ != 0 and any(
        not vars(cls).keys().isdisjoint(("__getstate__", "__reduce__", "__reduce_ex__"))
        for cls in kind.__mro__
        if library_of_module(cls.__module__) is None
    )
