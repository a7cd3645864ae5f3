"""Tell project code from libraries, and find the libraries' versions.

`importlib.metadata.packages_distributions` reads every installed distribution, which takes longer
than a whole unchanged rerun should. This reads only the records of those that are asked about.
"""

import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from pytest_mlexp.hashing import digest

_STANDARD_FOLDERS = (
    os.path.dirname(os.__file__) + os.sep,
    os.path.join(sys.base_exec_prefix, "DLLs", ""),
)
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SITE_FOLDERS = ("site-packages", "dist-packages")
_BINARY = re.compile(r"\.(so(\.\d+)*|pyd|dll|dylib),")
_REQUIREMENT = re.compile(r"^Requires-Dist: *([\w.-]+)(?!.*\bextra *==)", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Library:
    """An installed distribution, or the standard library."""

    name: str
    version: str
    metadata: Path | None = None  # the .dist-info folder


STANDARD = Library("python", "{}.{}".format(*sys.version_info))
OWN = Library("pytest-mlexp", "")


@cache
def library_of_file(file: str) -> Library | None:
    """Return the library that installed a file, or None for project code."""
    if file.startswith(_OWN_FOLDER):
        return OWN
    if file.startswith("<frozen "):
        return STANDARD
    if file.startswith(_STANDARD_FOLDERS) and not any(site in file for site in _SITE_FOLDERS):
        return STANDARD
    if not os.path.isabs(file):
        return None
    folder, entry = os.path.split(file)
    while os.path.basename(folder):
        if _installed_in(folder):
            return _owner(folder, entry)
        # A regular package has one owner; only a namespace package needs the whole path.
        is_package = os.path.isfile(os.path.join(folder, "__init__.py"))
        folder, name = os.path.split(folder)
        entry = f"{name}/" if is_package else f"{name}/{entry}"
    return None


def library_of_namespace(namespace: Mapping[str, Any]) -> Library | None:
    """Return the library of the module that has these globals, or None for project code."""
    file = namespace.get("__file__")
    if isinstance(file, str):
        return library_of_file(file)
    name = str(namespace.get("__name__"))
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names:
        return STANDARD
    # Extension modules create submodules that have no file.
    return library_of_module(top) if top != name else None


def library_of_module(name: object) -> Library | None:
    # What a script or notebook defined stays project code in a worker, whose __main__ is another.
    module = sys.modules.get(name) if isinstance(name, str) and name != "__main__" else None
    return None if module is None else library_of_namespace(vars(module))


def library_of_function(function: FunctionType) -> Library | None:
    # `__module__` will not do: functools.wraps copies it to a project's wrapper.
    return library_of_namespace(function.__globals__)


def library_to_import(top: str) -> Library | None:
    """Return the library of a top-level module, without importing it."""
    if top in sys.modules:
        return library_of_module(top)
    spec = importlib.util.find_spec(top)
    if spec is None or spec.origin is None:
        return None
    if spec.has_location:
        return library_of_file(spec.origin)
    return library_of_namespace({"__name__": top})


@cache
def versions(library: Library) -> dict[str, str]:
    """Return the versions of a library and of all that it requires, by name."""
    found: dict[str, str] = {}
    pending = [installed(OWN.name) or OWN] if library is OWN else [library]
    while pending:
        current = pending.pop()
        if current.name not in found:
            found[current.name] = current.version
            if library is not OWN and current.name not in core_versions():
                pending.extend(requirements(current))
    return found


@cache
def core_versions() -> dict[str, str]:
    """Return the versions of what takes part in every fit, if only by holding the data."""
    modules = {"numpy": "numpy", "pandas": "pandas", "scikit-learn": "sklearn", "scipy": "scipy"}
    found = {STANDARD.name: STANDARD.version}
    for name, module in modules.items():
        library = installed(name)
        found[name] = library.version if library else __import__(module).__version__
    return found


def installed(name: str) -> Library | None:
    """Return the distribution of this name that comes first on the import path."""
    for folder in sys.path:
        if metadata := _installed_in(folder).get(_normal(name)):
            return _library(metadata)
    return None


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@cache
def _installed_in(folder: str) -> dict[str, str]:
    """Return the paths of a folder's metadata, by distribution name."""
    # Elsewhere, an .egg-info folder marks a source tree that is installed for development.
    is_site = folder.endswith(_SITE_FOLDERS)
    suffixes = (".dist-info", ".egg-info") if is_site else (".dist-info",)
    try:
        entries = sorted(os.listdir(folder))
    except OSError:
        return {}
    return {
        _normal(os.path.splitext(entry)[0].partition("-")[0]): os.path.join(folder, entry)
        for entry in entries
        if entry.endswith(suffixes)
    }


@cache
def _owner(folder: str, entry: str) -> Library | None:
    """Return the distribution in a folder that installed a file or a package ("name/")."""
    top = re.split(r"[/.]", entry)[0]
    candidates = _installed_in(folder)
    likely_first = sorted(candidates, key=lambda name: _normal(top)[-4:] not in name)
    for name in likely_first:
        metadata = Path(candidates[name])
        if record := _read(metadata / "RECORD"):
            owns = f"\n{entry}" in f"\n{record}"
        else:  # system package managers remove the record
            owns = name == _normal(top) or top in _read(metadata / "top_level.txt").split()
        if owns:
            return _library(candidates[name])
    return None


@cache
def _library(metadata: str) -> Library:
    path = Path(metadata)
    name, _, version = path.stem.partition("-")
    if (path / "direct_url.json").exists() and _normal(name) != OWN.name:
        # From a folder or a repository, the code can change while the version stays.
        files = [
            line
            for line in _read(path / "RECORD").splitlines()
            if not line.startswith(("..", path.name)) and "__pycache__" not in line
        ]
        version += "+" + digest(sorted(files))[:8]
    return Library(_normal(name), version, path)


def is_compiled(library: Library) -> bool:
    """Say whether a library has compiled code. Without a record of its files, it may have."""
    record = _read(library.metadata / "RECORD") if library.metadata else ""
    return not record or _BINARY.search(record) is not None


def requirements(library: Library) -> Iterator[Library]:
    if library.metadata:
        for name in _REQUIREMENT.findall(_read(library.metadata / "METADATA")):
            if required := installed(name):
                yield required


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
