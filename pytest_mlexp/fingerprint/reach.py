"""Follow an object to all the project code and the libraries that it can reach."""

import builtins
import dataclasses
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import EnumType
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from pytest_mlexp.fingerprint import caches, indirect
from pytest_mlexp.fingerprint.bytecode import CodeSummary, DottedName, Import, summarize
from pytest_mlexp.fingerprint.mentions import Mentioned
from pytest_mlexp.fingerprint.origins import (
    STANDARD,
    Library,
    library_of_function,
    library_of_module,
    library_of_namespace,
    library_to_import,
)
from pytest_mlexp.fingerprint.patches import is_foreign, is_mock, patches_near
from pytest_mlexp.fingerprint.paths import could_name_file, file_digest, import_path, portable
from pytest_mlexp.fingerprint.values import CACHED_FUNCTION, SCALARS, Canonicalizer, link
from pytest_mlexp.hashing import digest

Namespace = Mapping[str, Any]

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
# Descriptions of a definition, what is derived from it, and caches that appear on it with use.
_NOTES = frozenset(
    """__abstractmethods__ __annotations__ __builtins__ __cached__ __dataclass_params__ __dict__
    __doc__ __file__ __firstlineno__ __loader__ __module__ __name__ __orig_bases__ __package__
    __parameters__ __path__ __qualname__ __signature__ __slotnames__ __spec__ __static_attributes__
    __type_params__ __warningregistry__ __weakref__ _abc_impl pytestmark @py_builtins @pytest_ar
    __annotate__ __annotate_func__ __annotations_cache__ __classdictcell__
    __conditional_annotations__ __pydantic_core_schema__ __pydantic_parent_namespace__
    __pydantic_serializer__ __pydantic_setattr_handlers__ __pydantic_validator__
    """.split()  # noqa: SIM905
)
# What these reach is decided by strings that exist only while the fit runs.
_OPEN_ENDED = {
    id(builtins.eval): "eval",
    id(builtins.exec): "exec",
    id(builtins.__import__): "__import__",
    id(importlib.import_module): "importlib.import_module",
    id(sys.modules): "sys.modules",
}


class Reach(Canonicalizer):
    """Gives the canonical form of one object, and of all the project code that it can reach.

    A library's class or function appears by name, since the library's version stands for its
    code. Each of the project's functions, classes and constants is queued once, and appears as a
    link to its place in `definitions`. So a changed key can be traced to the definition that was
    edited.
    """

    def __init__(self) -> None:
        super().__init__()
        self.definitions: list[tuple[str, str]] = []  # the ingredient's name, and its text
        self.libraries: set[Library] = set()
        self.modules: set[str] = set()
        self.cached_functions: dict[Any, str] = {}  # with the ingredient's name
        self.mentioned = Mentioned()
        self._written: list[tuple[Any, Namespace]] = []  # the project's classes and functions
        self._searched: set[type | ModuleType] = set()  # for patches
        self._places: dict[object, int] = {}
        self._pending: list[tuple[str, Callable[[], str]]] = []

    def key(self, value: object) -> str:
        text, unnamed = self.form_of(value), ""
        # A queue and not recursion, so that the length of a chain of calls has no limit.
        while len(self.definitions) < len(self._pending):
            name, make_form = self._pending[len(self.definitions)]
            self.definitions.append((name, self._attempt(name, make_form)))
            if len(self.definitions) == len(self._pending):
                unnamed = self._attempt("an annotation or a formula", self._unnamed)
        return digest(text + unnamed, [text for _, text in self.definitions], self.files)

    def _attempt(self, name: str, make_form: Callable[[], str]) -> str:
        try:
            return make_form()
        except Exception as error:
            return self.give_up(f"{name} cannot be inspected ({type(error).__name__})")

    def _unnamed(self) -> str:
        """Return the form of what code reaches unnamed: accessors, annotations and formulas."""
        mentions = self.mentioned.everything
        parts = [self.form_of(accessor) for accessor in indirect.accessors(mentions)]
        words = indirect.formula_words(self.libraries, self.texts | mentions)
        reads_annotations = indirect.reads_annotations(mentions)
        for definition, namespace in list(self._written):
            hints = list(indirect.hints(definition)) if reads_annotations else []
            parts += map(self.form_of, hints)
            names = sorted(namespace.keys() & (words | indirect.words_in(hints)))
            parts += [self._global(namespace, name, ()) for name in names]
        return "".join(parts)

    def form_of_code(self, value: Any) -> str:
        if not self._in_library_estimator:
            self.mentioned.hold(value)
        if id(value) in _OPEN_ENDED:
            return self._open_ended(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, CACHED_FUNCTION):
            return self._cached_function(value)
        owner = value.__self__
        if owner is None or isinstance(owner, ModuleType):
            return self.form_of_global(value, value.__qualname__)
        return f"{self.form_of(owner)}.{value.__name__}"

    def form_of_global(self, value: Any, name: str) -> str:
        module = getattr(value, "__module__", None)
        if not self._in_library_estimator:
            self.mentioned.hold(value)
        self._compiled(module)
        return f"{module}:{name}" + self.form_of(_attributes(value).get("__wrapped__"))

    def _define(
        self, identity: object, namespace: Namespace, name: str, make_form: Callable[[], str]
    ) -> str:
        if identity not in self._places:
            self._places[identity] = len(self._pending)
            self._pending.append((_ingredient(namespace, name), make_form))
            self.modules.add(str(namespace.get("__name__")))
        return link(self._places[identity])

    def _open_ended(self, value: object) -> str:
        return self.give_up(f"{_OPEN_ENDED[id(value)]} can reach any code")

    # Libraries

    def _library(self, library: Library, owner: type | ModuleType | None) -> None:
        self.libraries.add(library)
        if owner is None or owner in self._searched:
            return
        self._searched.add(owner)
        for name, value in patches_near(owner):
            if name not in self._places:
                self._places[name] = len(self._pending)
                module, _, attribute = name.rpartition(".")
                self._pending.append(
                    (f"code:{module}:{attribute}", lambda n=name, v=value: n + self.form_of(v))  # type: ignore[misc]
                )

    def _compiled(self, name: object) -> None:
        """Note the module of something that has no Python code to read."""
        module = sys.modules.get(name) if isinstance(name, str) else None
        if module is None:
            return
        namespace = vars(module)
        if library := library_of_namespace(namespace):
            self.libraries.add(library)
        elif str(file := namespace.get("__file__")).endswith(tuple(EXTENSION_SUFFIXES)):
            self.mentioned.extensions.add(module.__name__)
            self._define(file, namespace, "compiled code", lambda: file_digest(str(file)))

    # Classes

    def _class(self, cls: type) -> str:
        name = f"{cls.__module__}:{cls.__qualname__}"
        library = library_of_module(cls.__module__)
        if library and _is_importable(cls):
            self._library(library, cls)
            return name
        if cls.__flags__ & _IMMUTABLE_TYPE or not cls.__flags__ & _HEAP_TYPE:
            self._compiled(cls.__module__)
            return name
        if library:  # made at run time, by a library or through one
            self.libraries.add(library)
            return self._class_body(cls)
        self._compiled(cls.__module__)
        home = _home(cls)
        return cls.__name__ + self._define(
            id(cls), home, cls.__qualname__, lambda: self._class_body(cls)
        )

    def _class_body(self, cls: type) -> str:
        self._written.append((cls, _home(cls)))
        attributes = dict(_class_attributes(cls))
        heritage = self.forms_of([type(cls), *cls.__bases__])
        return f"class {cls.__name__}({heritage}){self.form_of_attributes(attributes)}"

    # Functions

    def _function(self, function: FunctionType) -> str:
        if is_mock(vars(function).get("mock")):
            return self.form_of(vars(function)["mock"])
        code, namespace = function.__code__, function.__globals__
        library = library_of_function(function)
        if library is None:
            return function.__name__ + self._define(
                id(function), namespace, code.co_qualname, lambda: self._function_body(function)
            )
        self._library(library, sys.modules.get(namespace["__name__"]))
        if (home := library_of_module(function.__module__)) and _is_importable(function):
            self._library(home, sys.modules[function.__module__])
            return f"{function.__module__}:{function.__qualname__}"
        # A library made this function, perhaps around one of the project's.
        if namespace["__name__"] == "functools" and hasattr(function, "registry"):
            return f"singledispatch({self.form_of(function.registry)})"
        held = [*_cells(function).values(), function.__defaults__, function.__kwdefaults__]
        held.append(vars(function).get("__wrapped__"))
        return f"{namespace['__name__']}:{summarize(code).digest}({self.forms_of(held)})"

    def _function_body(self, function: FunctionType) -> str:
        summary, namespace = summarize(function.__code__), function.__globals__
        self.paths.update(filter(could_name_file, summary.texts))
        self._written.append((function, namespace))
        named = [namespace[name] for name in summary.globals if name in namespace]
        self.mentioned.add(summary, [*named, *_cells(function).values()])
        if summary.searches:
            self.give_up(f"{summary.searches} can reach any code")
        attributes = {name: value for name, value in vars(function).items() if name not in _NOTES}
        parts = [
            summary.digest,
            self.forms_of([function.__defaults__, function.__kwdefaults__]),
            self.form_of_attributes(attributes),
        ]
        for name, value in _cells(function).items():
            chains = summary.variables.get(name, [()])
            parts += [f"{name}={self._follow(value, chain)}" for chain in chains]
        for name, chains in summary.globals.items():
            parts += [self._global(namespace, name, chain) for chain in chains]
        parts += [self._import(each, namespace, summary) for each in summary.imports]
        return ";".join(parts)

    def _cached_function(self, function: Any) -> str:
        inner = function.__wrapped__
        text = f"cached({self.form_of(inner)})"
        if not isinstance(inner, FunctionType) or library_of_function(inner):
            return text
        name = f"the cache of {inner.__qualname__}"
        self.cached_functions[function] = _ingredient(inner.__globals__, name)
        return text + self._define(
            id(function), inner.__globals__, name, lambda: self._cache_content(function)
        )

    def _cache_content(self, function: Any) -> str:
        return self.form_of(caches.entries_from_outside_fits(function))

    # Names

    def _global(self, namespace: Namespace, name: str, chain: DottedName) -> str:
        if name == "__file__":
            return portable(str(namespace.get(name)))
        if name in _NOTES:
            return ""
        if name in namespace:
            return self._member(namespace, name, chain)
        if name == "globals":
            return self._whole(namespace)
        value = vars(builtins).get(name)
        return self.form_of(value) if id(value) in _OPEN_ENDED or is_foreign(value) else ""

    def _member(self, namespace: Namespace, name: str, chain: DottedName) -> str:
        """Return the form of a project module's global. A constant is an ingredient of its own."""
        value = namespace[name]
        if isinstance(value, ModuleType) or id(value) in _OPEN_ENDED:
            return self._follow(value, chain)
        if isinstance(value, type | FunctionType | BuiltinFunctionType) and value.__name__ == name:
            return self.form_of(value)
        identity = _ingredient(namespace, name), id(value)
        return self._define(identity, namespace, name, lambda: self.form_of_named(name, value))

    def _follow(self, value: Any, chain: DottedName) -> str:
        """Return the form of what a chain of attributes reads: of a module, only that part."""
        if id(value) in _OPEN_ENDED:
            return self._open_ended(value)
        if not chain or not isinstance(value, ModuleType):
            return self.form_of(value)
        namespace, name = vars(value), chain[0]
        if library_of_namespace(namespace):
            return self._library_member(value, chain)
        if name == "__dict__" or (name not in namespace and "__getattr__" in namespace):
            return self._whole(namespace)
        return self._global(namespace, name, chain[1:]) if name in namespace else "absent"

    def _library_member(self, module: ModuleType, chain: DottedName) -> str:
        name = f"{self.form_of(module)}.{chain[0]}"
        try:
            value = getattr(module, chain[0])
        except Exception:  # the code may test for this, or never get here
            return name
        if isinstance(value, ModuleType) or id(value) in _OPEN_ENDED:
            return self._follow(value, chain[1:])
        # Other values, such as sys.argv, are the state of the process and not of the experiment.
        is_fixed = isinstance(value, type) or type(value) in SCALARS or is_foreign(value)
        is_fixed |= type(value) is str and library_of_module(module.__name__) is not STANDARD
        if is_fixed or (isinstance(value, FunctionType) and _is_importable(value)):
            return f"{name}={self.form_of(value)}"
        return name

    # Modules

    def _module(self, module: ModuleType) -> str:
        if library := library_of_namespace(vars(module)):
            self._library(library, module)
            return module.__name__
        return self._whole(vars(module))

    def _whole(self, namespace: Namespace) -> str:
        def make_form() -> str:
            names = sorted(namespace.keys() - _NOTES)
            return ";".join(f"{name}={self._member(namespace, name, ())}" for name in names)

        return "module" + self._define(id(namespace), namespace, "its names", make_form)

    def _import(self, statement: Import, namespace: Namespace, summary: CodeSummary) -> str:
        """Return the form of an import inside a function, alike before and after it first runs."""
        used = summary.variables.get(statement.variable, []) if statement.variable else [()]
        chains = [statement.path + chain for chain in used]
        name = "." * statement.level + statement.module
        try:
            name = importlib.util.resolve_name(name, namespace.get("__package__"))
            if library := library_to_import(name.partition(".")[0]):
                return self._library_import(library, name, statement, chains)
            module = __import__(name, fromlist=statement.names)
        except ImportError:
            return "absent"
        return ",".join(self._follow(module, chain) for chain in chains)

    def _library_import(
        self, library: Library, name: str, statement: Import, chains: list[DottedName]
    ) -> str:
        # Importing may take seconds. A library that is not imported yet has no patches.
        self.libraries.add(library)
        start = sys.modules.get(name if statement.names else name.partition(".")[0])
        for chain in chains:
            value: object = start
            for attribute in (*chain, ""):
                if id(value) in _OPEN_ENDED:
                    return self._open_ended(value)
                if isinstance(value, type | ModuleType):
                    self._library(library, value)
                if is_foreign(value):
                    return self.form_of(value)
                value = vars(value).get(attribute) if isinstance(value, ModuleType) else None
        return name


def _ingredient(namespace: Namespace, name: str) -> str:
    file = namespace.get("__file__")
    is_file = isinstance(file, str) and os.path.isabs(file)
    return f"code:{import_path(file) if is_file else namespace.get('__name__')}:{name}"


def _home(cls: type) -> Namespace:
    module = sys.modules.get(cls.__module__)
    return vars(module) if module else {"__name__": cls.__module__}


def _attributes(value: object) -> Namespace:
    return getattr(value, "__dict__", {})


def _is_importable(definition: type | FunctionType) -> bool:
    found: object = sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        found = _attributes(found).get(name)
    return getattr(found, "__func__", found) is definition


def _cells(function: FunctionType) -> dict[str, object]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            cells[name] = cell.cell_contents
    return cells


def _class_attributes(cls: type) -> Iterator[tuple[str, object]]:
    is_enum = isinstance(cls, EnumType)
    for name, value in list(vars(cls).items()):
        if name == "__dataclass_fields__":
            fields = dataclasses.fields(cls)
            yield name, [(f.name, f.default, f.default_factory, f.metadata) for f in fields]
        elif is_enum and isinstance(value, cls):
            yield name, {key: item for key, item in vars(value).items() if key != "__objclass__"}
        elif is_enum and name.startswith("_") and not isinstance(value, FunctionType):
            continue
        # scikit-learn derives `set_fit_request` and its kin from the methods' signatures.
        elif name not in _NOTES and type(value).__name__ != "RequestMethod":
            yield name, value
