"""A run's report as HTML, Markdown or JSON, or its appendix.

Each format loads only what it needs.
"""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_mlexp.errors import UsageError

if TYPE_CHECKING:
    from pytest_mlexp.store import RunRow, Store

__all__ = ["check_report_path", "write_report"]

_FORMATS = {".html": "page", ".md": "markdown", ".json": "document"}
_LATEX = ".tex"  # always an appendix


def check_report_path(path: str | Path) -> None:
    """Raise UsageError unless the path can name a report, before any work is spent on one."""
    path = Path(path)
    if path.suffix.lower() not in (*_FORMATS, _LATEX):
        raise UsageError(
            f"Cannot tell the format of the report {path}. End its name in .html, .md or .json, "
            "or in .tex for a paper's appendix."
        )
    if path.is_dir():
        raise UsageError(f"Cannot write the report {path}: it is a folder. Name a file.")
    if file := next((parent for parent in path.parents if parent.is_file()), None):
        raise UsageError(f"Cannot write the report {path}: {file} is a file, not a folder.")


def write_report(
    store: Store, run_id: int | None, path: str | Path, *, appendix: bool = False
) -> None:
    """Write the report of a run, or of the newest, in the format that the path's suffix names."""
    check_report_path(path)
    path = Path(path)
    suffix, run = path.suffix.lower(), store.run(run_id)
    if appendix or suffix == _LATEX:
        text = _appendix(store, run, suffix)
    else:
        text = import_module(f"{__name__}.{_FORMATS[suffix]}").render(store, run)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"Cannot write the report {path}: {error.strerror}.") from error


def _appendix(store: Store, run: RunRow, suffix: str) -> str:
    from pytest_mlexp.report.appendix import gather_appendix
    from pytest_mlexp.report.sections import to_latex, to_markdown

    if suffix not in (_LATEX, ".md"):
        raise UsageError(f"An appendix is LaTeX or Markdown. End it in .tex or .md, not {suffix}.")
    return (to_latex if suffix == _LATEX else to_markdown)(gather_appendix(store, run))
