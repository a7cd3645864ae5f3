"""Which of the base's tests, gates and models stand for today's, whatever has been renamed."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_mlexp.errors import UsageError
from pytest_mlexp.plugin.base.protocol import GatedModel, ItemName
from pytest_mlexp.scores.pairing import listing

_ONE_AT_A_TIME = (
    "Change one name at a time, or remove the old gate in one change and add the new one in the "
    "next."
)


class BaseGate(NamedTuple):
    test: ItemName
    position: int  # among the gates of its test
    models: Mapping[GatedModel, str]  # each with its algorithm's key
    fixture: str | None


def functions_that_left(then: Path, now: Path) -> list[str]:
    """Return the functions and methods of a module that are gone, or have lost their gate."""
    old, new = dict(_functions(then)), dict(_functions(now))
    return [name for name, gates in old.items() if name not in new or gates > new[name]]


def _functions(file: Path) -> Iterator[tuple[str, bool]]:
    def walk(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, bool]]:
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield from walk(node.body, f"{prefix}{node.name}::")
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield prefix + node.name, "no_regression" in ast.unparse(node)

    try:
        return walk(ast.parse(file.read_bytes()).body, "")
    except (OSError, SyntaxError):
        return iter(())


def likeness(wanted: Collection[GatedModel], gate: BaseGate) -> tuple[int, int, int]:
    """Count the models that have all their names in a gate, their algorithm, and their dataset."""
    algorithms = {model.algorithm for model in gate.models}
    datasets = {model.dataset for model in gate.models}
    return (
        sum(model in gate.models for model in wanted),
        sum(model.algorithm in algorithms for model in wanted),
        sum(model.dataset in datasets for model in wanted),
    )


def choose_gate(
    wanted: Collection[GatedModel],
    gates: Sequence[BaseGate],
    taken: Collection[tuple[ItemName, int]],
    *,
    renamed: bool,
) -> BaseGate | None:
    """Return the base's gate for these models, or None if theirs is new.

    `taken` has the gates that stand for this test's earlier ones. `renamed` says that the gates
    are those of tests that no longer exist.
    """

    def rank(gate: BaseGate) -> tuple[int, ...]:
        whole, *parts = likeness(wanted, gate)
        return whole, gate[:2] not in taken, *parts

    candidates = [gate for gate in gates if any(rank(gate)[:2])]
    if not candidates:
        return None
    best = max(candidates, key=rank)
    rivals = [gate for gate in candidates if rank(gate) == rank(best) and gate.test != best.test]
    in_doubt = any({*gate.models.values()} != {*best.models.values()} for gate in rivals)
    if renamed and (in_doubt or not any(likeness(wanted, best))):
        raise UsageError(
            f"This test is new since the base, and the gate of "
            f"{listing(dict.fromkeys(gate.test for gate in candidates))} is gone. It may have been "
            f"renamed, but its names do not tell from what. {_ONE_AT_A_TIME}"
        )
    return best


def match_models(
    wanted: Collection[GatedModel], offered: Collection[GatedModel]
) -> dict[GatedModel, GatedModel]:
    """Return the base's model for each of today's. Those that are new have none."""
    on_any_dataset = {model[:2]: model for model in offered}
    today = {model[:2] for model in wanted}
    gone = [model for variant, model in on_any_dataset.items() if variant not in today]
    added = today - on_any_dataset.keys()
    for algorithm, levels in added if gone else ():
        former = [model for model in gone if model.levels == levels]
        if len(former) != 1 or sum(each == levels for _, each in added) > 1:
            raise UsageError(
                f"This gate has gained {algorithm}{f' ({levels})' * bool(levels)} and lost "
                f"{listing(gone)}, and it is not clear what became of which. {_ONE_AT_A_TIME}"
            )
        on_any_dataset[algorithm, levels] = former[0]
    found = {model: on_any_dataset[model[:2]] for model in wanted if model[:2] in on_any_dataset}
    return {
        model: same if (same := old._replace(dataset=model.dataset)) in offered else old
        for model, old in found.items()
    }
