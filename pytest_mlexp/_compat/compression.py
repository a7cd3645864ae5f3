"""Unpacking a file as `pandas.read_csv` does, for which pandas has no documented function."""

from pathlib import Path

from pandas.io.common import get_handle


def read_unpacked(path: Path) -> bytes:
    """Return a file's bytes, decompressed if its name ends as a compressed file's does."""
    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        return file.handle.read()
