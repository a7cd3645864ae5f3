"""Names and digests of files that stay the same when a checkout moves."""

import hashlib
import os
import stat
import time
from functools import cache, lru_cache

import xxhash

ABSENT = "absent"

# A file system's clock is coarse: a file this young may change again under the same time stamp.
_SETTLED_NANOSECONDS = 2_000_000_000

_root: str | None = None


def set_root(path: str | os.PathLike[str]) -> None:
    """Name the project's folder. Until this is called, it is the working directory."""
    global _root
    _root = os.path.abspath(path)


def root() -> str:
    return _root or os.getcwd()


def portable(path: str) -> str:
    """Return an absolute path relative to the root if it lies inside, and otherwise unchanged."""
    folder = root()
    if path == folder:
        return "."
    if path.startswith(folder + os.sep):
        return path[len(folder) + 1 :].replace(os.sep, "/")
    return path


def locate(name: str) -> str:
    """Undo `portable`."""
    return os.path.normpath(os.path.join(root(), name))


def could_name_file(text: str) -> bool:
    has_path_marks = "." in text or "/" in text or os.sep in text
    return has_path_marks and len(text) < 1024 and text.isprintable()


@cache
def import_path(file: str) -> str:
    """Return a module's path from its import root, which its name tells only in some modes."""
    folder, name = os.path.split(file)
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        name = f"{package}/{name}"
    return name


def file_digest(path: str) -> str:
    """Return a digest of a regular file's content, or a word for why there is none."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return "no file"
        if time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) < _SETTLED_NANOSECONDS:
            return _read_digest(path)
        return _settled_digest(
            path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        )
    except FileNotFoundError:
        return ABSENT
    except OSError:
        return "unreadable"


def _read_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


@lru_cache(maxsize=65536)
def _settled_digest(path: str, *version: int) -> str:
    """Read a file once for each `version`, which serves only as the cache's key."""
    return _read_digest(path)
