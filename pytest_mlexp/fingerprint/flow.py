"""A function's bytecode as a graph that its layout in the source does not affect.

Bytecode is what runs, whereas a source file may have been edited since it was imported. But the
compiler lets line breaks decide which no-ops stay, which jumps merge and which blocks are copied.
So jumps become edges, fused instructions are split, and steps that behave alike are merged.
"""

import dis
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from types import CodeType
from typing import Any

from pytest_mlexp._compat.introspection import exception_table

_JUMPS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_IDLE = {"NOP", "EXTENDED_ARG", "RESUME", "NOT_TAKEN", *_JUMPS}
_EXITS = {"RETURN_VALUE", "RAISE_VARARGS", "RERAISE"}
_BRANCHES = {*dis.hasjrel, *dis.hasjabs}
_OPPOSITES = {"POP_JUMP_IF_TRUE": "POP_JUMP_IF_FALSE", "POP_JUMP_IF_NOT_NONE": "POP_JUMP_IF_NONE"}
_FUSED = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
_NOISE = ("_FORWARD", "_BACKWARD", "_CHECK", "_BORROW")
_CLASS_NOTES = {"__doc__", "__firstlineno__", "__qualname__"}
# Besides a name, the argument of these holds flags that say how the name is used.
_FLAG_BITS = {"LOAD_SUPER_ATTR": 3}


@dataclass(eq=False, slots=True)
class Step:
    """One instruction, with where control goes after it: onwards, by a jump, or on an error."""

    operation: str
    argument: Any = None
    next: "Step | None" = None
    branch: "Step | None" = None
    handler: "Step | None" = None

    def edges(self) -> tuple["Step | None", ...]:
        return self.next, self.branch, self.handler


def steps_of(code: CodeType) -> list[Step]:
    """Return the steps that do something, in the order of the bytecode."""
    bytecode = dis.Bytecode(code)
    instructions = list(bytecode)
    parts = {each.offset: list(_split(each, code)) for each in instructions}
    steps = [step for group in parts.values() for step in group]
    cells = {*code.co_cellvars, *code.co_freevars}.difference(code.co_varnames)
    for step, following in pairwise(steps):
        if step.operation == "LOAD_FAST" and step.argument in cells:
            step.operation = "LOAD_CLOSURE"  # as it is called before Python 3.13
        step.next = None if step.operation in _EXITS else following
        is_note = following.operation == "STORE_NAME" and following.argument in _CLASS_NOTES
        if is_note and step.operation in ("LOAD_CONST", "LOAD_SMALL_INT"):
            step.operation = following.operation = "NOP"
    for each in instructions:
        if each.opcode in _BRANCHES:
            _connect(parts[each.offset][0], parts[each.argval][0])
    for entry in exception_table(bytecode):
        for offset in range(entry.start, entry.end, 2):
            for step in parts.get(offset, ()):
                step.handler = parts[entry.target][0]
    active = [step for step in steps if step.operation not in _IDLE]
    for step in active:
        step.next, step.branch, step.handler = map(_skip_idle, step.edges())
    return active


def canonical(steps: list[Step], labels: list[str]) -> list[object]:
    """Describe the graph so that copies of a block, and the order of blocks, make no difference."""
    kinds = _numbered(steps, labels)
    while True:
        signatures = [
            (kinds[step], kinds[step.next], kinds[step.branch], kinds[step.handler])
            for step in steps
        ]
        refined = _numbered(steps, signatures)
        if max(refined.values()) == max(kinds.values()):
            break
        kinds = refined
    label_of = dict(zip(steps, labels, strict=True))
    order = steps[:1]
    places = {kinds[step]: 0 for step in order}
    for step in order:
        for target in step.edges():
            if target and kinds[target] not in places:
                places[kinds[target]] = len(order)
                order.append(target)
    return [[label_of[step], *(places.get(kinds[to]) for to in step.edges())] for step in order]


def _numbered(steps: list[Step], signatures: list[Any]) -> dict[Step | None, int]:
    numbers: dict[Hashable, int] = {}
    kinds: dict[Step | None, int] = {None: -1}
    for step, signature in zip(steps, signatures, strict=True):
        kinds[step] = numbers.setdefault(signature, len(numbers))
    return kinds


def _split(instruction: dis.Instruction, code: CodeType) -> Iterator[Step]:
    operation, argument = instruction.opname, instruction.argval
    if operation not in _JUMPS and operation.startswith(("POP_JUMP", "LOAD_FAST")):
        for noise in _NOISE:
            operation = operation.replace(noise, "")
    if operation in _FUSED:
        yield from map(Step, _FUSED[operation], argument)
    elif operation == "RETURN_CONST":
        yield Step("LOAD_CONST", argument)
        yield Step("RETURN_VALUE")
    elif operation == "KW_NAMES":  # `dis` does not look this one up in Python 3.11
        yield Step(operation, code.co_consts[instruction.arg or 0])
    elif operation in _FLAG_BITS:
        yield Step(operation, (argument, (instruction.arg or 0) & _FLAG_BITS[operation]))
    else:
        yield Step(operation, None if instruction.opcode in _BRANCHES else argument)


def _connect(step: Step, target: Step) -> None:
    if step.operation in _JUMPS:
        step.next = target
    elif step.operation in _OPPOSITES:
        step.operation, step.next, step.branch = _OPPOSITES[step.operation], target, step.next
    else:
        step.branch = target


def _skip_idle(step: Step | None) -> Step | None:
    passed = set()
    while step and step.operation in _IDLE:
        if step in passed:  # `while True: pass`
            return None
        passed.add(step)
        step = step.next
    return step
