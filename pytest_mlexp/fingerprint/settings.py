"""The global settings of pandas and PyTorch, where they differ from the defaults."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pytest_mlexp._compat.introspection import changed_pandas_options
from pytest_mlexp.data.describe import without_addresses
from pytest_mlexp.hashing import digest

RESULT_SETTINGS = ("settings:pandas", "settings:PyTorch")
DISPLAY_SETTINGS = "settings:pandas display"

_TORCH: dict[str, Callable[[Any], object]] = {
    "dtype": lambda torch: torch.get_default_dtype() != torch.float32 and torch.get_default_dtype(),
    "device": lambda torch: str(torch.get_default_device()).removeprefix("cpu"),
    "no_grad": lambda torch: not torch.is_grad_enabled(),
    "matmul": lambda torch: torch.get_float32_matmul_precision().removeprefix("highest"),
    "cpu": lambda torch: torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
    "cuda": lambda torch: torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda"),
}


def settings_state(group: str) -> str:
    """Return a digest of a group of settings, or "" if all have their defaults."""
    changed = _torch() if group == "PyTorch" else changed_pandas_options(display=group != "pandas")
    return digest(without_addresses(changed))[:16] if changed else ""


def _torch() -> dict[str, object]:
    changed = {}
    if torch := sys.modules.get("torch"):
        for name, read in _TORCH.items():
            # An older version lacks some of these, which leaves them to the spot check.
            with suppress(AttributeError, TypeError, RuntimeError):
                if value := read(torch):
                    changed[name] = value
    return changed
