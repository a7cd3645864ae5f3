"""Decide from the call stack whether something is being read for the project or for a library."""

from collections.abc import Iterator
from types import FrameType

from pytest_mlexp.fingerprint.libraries import FAMILIAR
from pytest_mlexp.fingerprint.origins import (
    OWN,
    STANDARD,
    Library,
    core_versions,
    library_of_namespace,
)

# These pass a request on, and have no interest of their own in files or variables.
_MESSENGERS = {"os", "collections", "_collections_abc", "posixpath", "ntpath", "genericpath"}
_MESSENGERS |= {"pathlib", "glob"}
# These read files in order to import code, find plugins or show source lines.
_SOURCE_READERS = {"importlib._bootstrap", "importlib.metadata", "linecache"}
_RUNTIME = {"joblib", "threadpoolctl", "pytest", STANDARD.name, OWN.name}
# These call what another thread handed over, so whoever asked is not on the stack.
_POOLS = {
    ("concurrent.futures.thread", "run"),
    ("multiprocessing.pool", "worker"),
    ("multiprocessing.pool", "mapstar"),
    ("multiprocessing.pool", "starmapstar"),
}
_THREAD_STARTS = _POOLS | {("threading", "run")}


def serves_project(frame: FrameType, outside: FrameType | None, *, sent: bool = False) -> bool:
    """Say whether project code below the `outside` frame asked for what `frame` reads.

    An unfamiliar library counts as project code. `sent` says that all below `outside` does.
    """
    is_own_thread = False
    for each in _callers(frame):
        if each is outside:
            return sent
        if each.f_globals.get("__name__") in _SOURCE_READERS:
            return False
        library = library_of_namespace(each.f_globals)
        if library is None or library.name not in FAMILIAR:
            return True
        if _place(each) in _THREAD_STARTS:
            return not is_own_thread
        is_own_thread |= library is OWN
    return False


def is_in_pool(frame: FrameType) -> bool:
    return any(_place(each) in _POOLS for each in _callers(frame))


def is_project_asking(frame: FrameType) -> bool:
    asker = _asker(frame)
    return library_of_namespace(asker.f_globals) is None or _place(asker) in _THREAD_STARTS


def is_library_acting(frame: FrameType) -> bool:
    return _actor(frame) is not None


def is_familiar_library_acting(frame: FrameType) -> bool:
    return (library := _actor(frame)) is not None and library.name in FAMILIAR


def is_talking_to_workers(frame: FrameType) -> bool:
    """Say whether a connection is one between a library's own processes."""
    return _package(frame) == "multiprocessing" and is_library_acting(frame)


def is_own_setting(frame: FrameType, variable: str) -> bool:
    """Say whether a library reads a variable for itself, and not because it was given the name."""
    asker = _asker(frame)
    library = library_of_namespace(asker.f_globals)
    if library is None or _place(asker) in _THREAD_STARTS:
        return False
    is_runtime = library.name in _RUNTIME or library.name in core_versions()
    return is_runtime or variable in asker.f_code.co_consts


def _actor(frame: FrameType) -> Library | None:
    """Return the library that called into the standard library, or None for project code."""
    libraries = (library_of_namespace(each.f_globals) for each in _callers(frame))
    return next((library for library in libraries if library is not STANDARD), None)


def _place(frame: FrameType) -> tuple[object, str]:
    return frame.f_globals.get("__name__"), frame.f_code.co_name


def _asker(frame: FrameType) -> FrameType:
    return next((each for each in _callers(frame) if _package(each) not in _MESSENGERS), frame)


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
