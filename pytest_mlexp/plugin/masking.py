"""Masking secrets in pytest's report of a test, from which the terminal and JUnit are written."""

from __future__ import annotations

from dataclasses import is_dataclass
from typing import Any

import pytest

from pytest_mlexp.secrecy import mask, mask_known


def mask_report(report: pytest.TestReport) -> None:
    report.sections[:] = [(title, mask(text)) for title, text in report.sections]
    report.longrepr = _masked(report.longrepr)


def _masked(part: Any, field: str = "") -> Any:
    """Mask a part of a traceback, which pytest keeps as a tree of dataclasses."""
    if isinstance(part, str):
        is_code = field == "lines" and not part.startswith("E ")
        return mask_known(part) if is_code else mask(part)
    if field == "args":
        return [(name, _masked_argument(name, value)) for name, value in part]
    if type(part) in (list, tuple):
        return type(part)(_masked(item, field) for item in part)
    if is_dataclass(part):
        for name, value in vars(part).items():
            # With --showlocals, the lines of `reprlocals` are values and not code.
            setattr(part, name, _masked(value, field if field == "reprlocals" else name))
    return part


def _masked_argument(name: str, value: object) -> str:
    return mask(f"{name}={value}").partition("=")[2]
