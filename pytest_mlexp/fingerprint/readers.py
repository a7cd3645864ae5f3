"""Decide from the call stack whether something is being read for the project or for a library."""

from collections.abc import Iterator
from types import FrameType

from pytest_mlexp.fingerprint.origins import OWN, STANDARD, core_versions, library_of_namespace

# These pass a request on, and have no interest of their own in files or variables.
_MESSENGERS = {"os", "collections", "_collections_abc", "posixpath", "ntpath", "genericpath"}
_MESSENGERS |= {"pathlib", "glob"}
# These read files in order to import code, find plugins or show source lines.
_SOURCE_READERS = {"importlib._bootstrap", "importlib.metadata", "linecache"}
_RUNTIME = {"joblib", "threadpoolctl", "pytest", STANDARD.name, OWN.name}


def serves_project(frame: FrameType, outside: FrameType | None) -> bool:
    """Say whether project code below the `outside` frame asked for what `frame` reads."""
    for each in _callers(frame):
        if each is outside or each.f_globals.get("__name__") in _SOURCE_READERS:
            return False
        if library_of_namespace(each.f_globals) is None:
            return True
    return False


def is_project_asking(frame: FrameType) -> bool:
    return library_of_namespace(_asker(frame).f_globals) is None


def is_own_setting(frame: FrameType, variable: str) -> bool:
    """Say whether a library reads a variable for itself, and not because it was given the name."""
    asker = _asker(frame)
    library = library_of_namespace(asker.f_globals)
    if library is None:
        return False
    is_runtime = library.name in _RUNTIME or library.name in core_versions()
    return is_runtime or variable in asker.f_code.co_consts


def _asker(frame: FrameType) -> FrameType:
    return next((each for each in _callers(frame) if _package(each) not in _MESSENGERS), frame)


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
