"""A place in the process that holds a value, with the value that it held."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class Slot:
    """Reads a place now, so that this value can be put back later.

    `same` says whether two values that were read from it are alike.
    """

    def __init__(
        self,
        read: Callable[[], Any],
        write: Callable[[Any], object],
        same: Callable[[Any, Any], bool] = operator.eq,
    ) -> None:
        self.read, self.write, self._same = read, write, same
        self.value = read()

    def has_changed(self) -> bool:
        return not self._same(self.value, self.read())


@contextmanager
def rewound(slots: Iterable[Slot]) -> Iterator[None]:
    """Give the slots their earlier values until the block ends."""
    with ExitStack() as stack:
        for slot in slots:
            if slot.has_changed():
                stack.callback(slot.write, slot.read())
                slot.write(slot.value)
        yield
