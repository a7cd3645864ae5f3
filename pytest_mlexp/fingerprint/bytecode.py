"""What a code object does, and the names through which it reaches other things."""

import ast
import inspect
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from pytest_mlexp._compat.introspection import REWRITE_MARK, rewrite_asserts
from pytest_mlexp.fingerprint.flow import Step, canonical, steps_of
from pytest_mlexp.hashing import digest

# The attributes read in a row from a name: ("linalg", "svd") from `np`.
DottedName = tuple[str, ...]

_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_LOCAL_LOADS = {"LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}
_QUOTED = re.compile(r"@(\w+)")  # how `DataFrame.query` and `eval` name a variable
_SEARCHES = {"__subclasses__", "__globals__", "f_globals"}
_CALLING_FLAGS = (
    inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
)


class Import(NamedTuple):
    """One name that an import statement inside a function binds."""

    module: str
    level: int
    names: tuple[str, ...]  # those after `from module import`
    path: DottedName  # from what `__import__` returns to what is bound
    variable: str | None  # None if it is no local variable, so that its uses are unknown


@dataclass(frozen=True)
class CodeSummary:
    """A code object, together with the functions, lambdas and classes written inside it."""

    digest: str
    globals: dict[str, list[DottedName]]
    variables: dict[str, list[DottedName]]
    imports: tuple[Import, ...]
    texts: frozenset[str]  # its string constants, and the names of keyword arguments
    attributes: frozenset[str]  # those that it reads or imports, from anything
    searches: str | None  # an attribute that it uses to find code at run time


@lru_cache(maxsize=8192)
def summarize(code: CodeType) -> CodeSummary:
    if any(REWRITE_MARK in each.co_names for each in _nested(code)):
        code = _as_written(code)
    steps = steps_of(code)
    inner = [summarize(step.argument) for step in steps if isinstance(step.argument, CodeType)]
    count = code.co_argcount + code.co_kwonlyargcount
    signature = code.co_varnames[:count], code.co_argcount, code.co_posonlyargcount
    labels = [f"{step.operation} {_constant(step.argument)}" for step in steps]
    constants = [step.argument for step in steps if step.operation in ("LOAD_CONST", "KW_NAMES")]
    texts = list(_texts(tuple(constants)))
    attributes = {step.argument for step in steps if step.operation in _ATTRIBUTE_LOADS}
    attributes |= {step.argument for step in steps if step.operation == "IMPORT_FROM"}
    quoted: dict[str, list[DottedName]] = {name: [()] for name in _QUOTED.findall(" ".join(texts))}
    return CodeSummary(
        digest(signature, _starred(code), code.co_flags & _CALLING_FLAGS, canonical(steps, labels)),
        _chains(steps, _GLOBAL_LOADS, [quoted, *(each.globals for each in inner)]),
        _chains(steps, _LOCAL_LOADS, [each.variables for each in inner]),
        (*_imports(steps), *(found for each in inner for found in each.imports)),
        frozenset(texts).union(*(each.texts for each in inner)),
        frozenset(attributes).union(*(each.attributes for each in inner)),
        next((name for each in _nested(code) for name in each.co_names if name in _SEARCHES), None),
    )


def _texts(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple):
        for part in constant:
            yield from _texts(part)


def _starred(code: CodeType) -> tuple[str, ...]:
    start = code.co_argcount + code.co_kwonlyargcount
    count = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[start : start + count]


def _constant(value: object) -> str:
    if isinstance(value, CodeType):
        return summarize(value).digest
    if isinstance(value, tuple):
        return f"({','.join(map(_constant, value))})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(_constant, value)))}}}"
    return repr(value)


def _chains(
    steps: list[Step], loads: set[str], inner: list[dict[str, list[DottedName]]]
) -> dict[str, list[DottedName]]:
    found: defaultdict[str, set[DottedName]] = defaultdict(set)
    for step in steps:
        if step.operation in loads:
            chain, following = [], step.next
            while following and following.operation in _ATTRIBUTE_LOADS:
                chain.append(following.argument)
                following = following.next
            found[step.argument].add(tuple(chain))
    for each in inner:
        for name, chains in each.items():
            found[name].update(chains)
    return {name: sorted(found[name]) for name in sorted(found)}


def _imports(steps: list[Step]) -> Iterator[Import]:
    module, level, names = "", 0, ()
    path: DottedName | None = None
    for index, step in enumerate(steps):
        if step.operation == "IMPORT_NAME":
            module, level = step.argument, steps[index - 2].argument
            names = steps[index - 1].argument or ()
            path = None if names else ()
        elif step.operation == "IMPORT_FROM":
            path = (*(path or ()), step.argument)
        elif path is not None and step.operation.startswith("STORE_"):
            is_local = step.operation in ("STORE_FAST", "STORE_DEREF")
            yield Import(module, level, names, path, step.argument if is_local else None)
            path = None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _as_written(code: CodeType) -> CodeType:
    """Undo pytest's rewriting of assertions, if the source file still gives this very code."""
    try:
        source = Path(code.co_filename).read_bytes()
        return _originals(source, code.co_filename).get(code, code)
    except Exception:  # the rewritten code is a safe key too, only a less stable one
        return code


@lru_cache(maxsize=32)
def _originals(source: bytes, file: str) -> dict[CodeType, CodeType]:
    """Map each code object of a rewritten module to the same one without rewriting."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
        plain = compile(tree, file, "exec", dont_inherit=True)
        rewrite_asserts(tree, source, file)
        rewritten = compile(tree, file, "exec", dont_inherit=True)
    by_place = defaultdict(list)
    for code in _nested(plain):
        by_place[code.co_qualname, code.co_firstlineno].append(code)
    return {
        code: found[0]
        for code in _nested(rewritten)
        if len(found := by_place[code.co_qualname, code.co_firstlineno]) == 1
    }
