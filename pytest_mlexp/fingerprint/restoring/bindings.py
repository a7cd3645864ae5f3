"""The variables, attributes and containers that a fingerprint depends on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from operator import is_
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from pytest_mlexp.fingerprint.bytecode import DottedName
from pytest_mlexp.fingerprint.origins import Library
from pytest_mlexp.fingerprint.patches import _neighbours, is_foreign
from pytest_mlexp.fingerprint.reach import Namespace, Reach
from pytest_mlexp.fingerprint.restoring.slots import Slot

_ABSENT = object()
_MOST_BYTES = 10_000_000  # of an array that is copied; a change to a larger one is an error


class Bindings(Reach):
    """Walks an object as a fingerprint does, and makes a slot of each place that it reads.

    Those are what a monkeypatch, a loop's variable or an edit of a dict of settings can change.
    """

    def __init__(self) -> None:
        super().__init__()
        self.slots: dict[object, Slot] = {}

    def _compound(self, value: Any, kind: type) -> str:
        if isinstance(value, dict | list | set):
            self._container(value)
        elif kind is np.ndarray and value.flags.writeable and value.nbytes <= _MOST_BYTES:
            self.slots[id(value)] = Slot(value.copy, partial(np.copyto, value), _same_bytes)
        elif kind is FunctionType:
            for cell in value.__closure__ or ():
                self.slots[id(cell)] = Slot(partial(_read, cell), partial(_write, cell), is_)
        return super()._compound(value, kind)

    def _instance(self, value: Any) -> str:
        if type(attributes := getattr(value, "__dict__", None)) is dict:
            self._container(attributes)
        return super()._instance(value)

    def _container(self, container: Any) -> None:
        self.slots[id(container)] = Slot(
            partial(_contents, container), partial(_refill, container), _same_objects
        )

    def _member(self, namespace: Namespace, name: str, chain: DottedName) -> str:
        self._variable(namespace, name)
        return super()._member(namespace, name, chain)

    def _library_member(self, module: ModuleType, chain: DottedName) -> str:
        if chain[0] in vars(module):
            self._variable(vars(module), chain[0])
        return super()._library_member(module, chain)

    def _variable(self, namespace: Any, name: str) -> None:
        read = partial(namespace.get, name, _ABSENT)
        self.slots[id(namespace), name] = Slot(read, partial(_bind, namespace, name), is_)

    def _class_body(self, cls: type) -> str:
        self.slots[id(cls)] = Slot(vars(cls).copy, partial(_set_all, cls), _same_attributes)
        return super()._class_body(cls)

    def _library(self, library: Library, owner: type | ModuleType | None) -> None:
        for each in () if owner is None or owner in self._searched else _near(owner):
            if id(each) not in self.slots:
                write = partial(_set_all, each, only_patches=True)
                self.slots[id(each)] = Slot(vars(each).copy, write, _same_attributes)
        super()._library(library, owner)


@cache
def _near(owner: type | ModuleType) -> tuple[type | ModuleType, ...]:
    return tuple(dict.fromkeys(_neighbours(owner)))


def _read(cell: CellType) -> object:
    with suppress(ValueError):
        return cell.cell_contents
    return _ABSENT


def _write(cell: CellType, value: object) -> None:
    if value is _ABSENT:
        del cell.cell_contents
    else:
        cell.cell_contents = value


def _bind(namespace: dict[str, object], name: str, value: object) -> None:
    if value is _ABSENT:
        del namespace[name]
    else:
        namespace[name] = value


def _contents(container: Any) -> list[object]:
    """Return a list's or a set's members, or a dict's keys and values in turn."""
    return list(
        chain.from_iterable(container.items()) if isinstance(container, dict) else container
    )


def _refill(container: Any, contents: list[object]) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(contents[::2], contents[1::2], strict=True):
            container[key] = value
    else:
        (container.extend if isinstance(container, list) else container.update)(contents)


def _set_all(
    owner: type | ModuleType, wanted: Mapping[str, object], *, only_patches: bool = False
) -> None:
    """Give a class or a module these attributes. What a library set in itself is left alone."""
    for name, old, new in list(_differences(vars(owner), wanted)):
        if only_patches and not (is_foreign(old) or is_foreign(new)):
            continue
        if new is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, new)


def _differences(
    now: Mapping[str, object], wanted: Mapping[str, object]
) -> Iterator[tuple[str, object, object]]:
    for name in now.keys() | wanted.keys():
        old, new = now.get(name, _ABSENT), wanted.get(name, _ABSENT)
        if old is not new:
            yield name, old, new


def _same_objects(first: list[object], second: list[object]) -> bool:
    return len(first) == len(second) and all(map(is_, first, second))


def _same_attributes(first: dict[str, object], second: dict[str, object]) -> bool:
    return _same_objects(_contents(first), _contents(second))


def _same_bytes(first: Any, second: Any) -> bool:
    return bool(first.tobytes() == second.tobytes())
