"""The shape of the package, where the import contracts in pyproject.toml cannot state it."""

import ast
import graphlib
from collections import Counter, defaultdict
from pathlib import Path

import pytest_mlexp

PACKAGE = Path(pytest_mlexp.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in PACKAGE.rglob("*.py")
}


def imported_by(tree):
    """Yield the package's modules that are imported anywhere in a file."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
            submodules = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (name if name in MODULES else node.module for name in submodules)


def test_no_file_imports_itself_through_others():
    graph = {name: set(imported_by(tree)) for name, tree in MODULES.items()}

    order = list(graphlib.TopologicalSorter(graph).static_order())  # raises on a circle

    assert order.index("pytest_mlexp.errors") < order.index("pytest_mlexp.lab")


def test_no_folder_is_a_heap():
    files = Counter(path.parent.name for path in PACKAGE.rglob("[!_]*.py"))

    assert {folder: count for folder, count in files.items() if count > 16} == {}


def test_no_type_name_has_two_meanings():
    homes = defaultdict(list)
    for module, tree in MODULES.items():
        for node in tree.body:
            target = node.targets[0] if isinstance(node, ast.Assign) else None
            name = node.name if isinstance(node, ast.ClassDef) else getattr(target, "id", "")
            if name[:1].isupper() and not name.isupper():
                homes[name].append(module)

    del homes["Status"]  # one meaning, spelt out twice because `stats` imports nothing of ours
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}
