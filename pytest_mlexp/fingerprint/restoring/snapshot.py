"""The state of the process at a call of evaluate, in which its later folds are fitted too."""

from __future__ import annotations

import contextvars
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar

import pandas as pd
import sklearn

from pytest_mlexp._compat.introspection import changed_pandas_options
from pytest_mlexp.fingerprint.libraries import FAMILIAR
from pytest_mlexp.fingerprint.reach import Reach
from pytest_mlexp.fingerprint.restoring.bindings import Bindings
from pytest_mlexp.fingerprint.restoring.slots import Slot, rewound

T = TypeVar("T")

# The kinds of a fit's inputs that a snapshot puts back. Files and servers are beyond it.
RESTORED_INPUTS = ("env:", "cwd:", "settings:")


class Snapshot:
    """What `subject` can reach, and the global settings, as they are now.

    It does its best and promises nothing: whoever fits inside `run` must still check the keys.
    """

    def __init__(self, subject: object) -> None:
        self._subject = subject
        bindings = Bindings()
        self._key = bindings.key(subject)
        self._bindings = list(bindings.slots.values())
        self._has_code = bool(bindings.modules)  # which may hold state that no slot has
        self._settings = _settings()
        self._torch = _torch_contexts(sys.modules.get("torch"))
        self._filters = list(warnings.filters)
        self._context = contextvars.copy_context()
        # Nothing would show that these had changed, or could put them back.
        beyond = bindings.obstacle or bindings.cached_functions or bindings.files
        self.is_whole = not beyond and {each.name for each in bindings.libraries} <= FAMILIAR

    def is_current(self) -> bool:
        """Say whether the subject has its earlier key, with nothing put back."""
        if not self._has_code and not any(slot.has_changed() for slot in self._bindings):
            return True
        return Reach().key(self._subject) == self._key

    def run(self, function: Callable[[], T]) -> T:
        """Call a function in the earlier state, and then return to the present one."""
        with ExitStack() as stack:
            stack.enter_context(rewound(self._settings))
            # A binding that changed and left the key alone, such as a library's cache, stays.
            stack.enter_context(rewound(() if self.is_current() else self._bindings))
            for make in self._torch:
                stack.enter_context(make())
            if warnings.filters != self._filters:
                stack.enter_context(warnings.catch_warnings())
                warnings.filters[:] = self._filters  # type: ignore[index]
            return self._context.copy().run(function)


def _settings() -> list[Slot]:
    slots = [
        Slot(os.environ.copy, _set_environment),
        Slot(_directory, _change_directory),
        Slot(sklearn.get_config, lambda config: sklearn.set_config(**config)),
        Slot(partial(changed_pandas_options, display=False), _set_pandas_options),
    ]
    if torch := sys.modules.get("torch"):
        slots += [
            Slot(torch.get_default_dtype, torch.set_default_dtype),
            Slot(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
            Slot(torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
        ]
    return slots


def _torch_contexts(torch: Any) -> list[Callable[[], Any]]:
    """Return the makers of the `with` blocks that bring PyTorch into its present modes."""
    if torch is None:
        return []
    makers = [
        partial(torch.inference_mode, torch.is_inference_mode_enabled()),
        partial(torch.set_grad_enabled, torch.is_grad_enabled()),
    ]
    # An older version lacks these. A change to one then shows as an error, or not at all.
    with suppress(AttributeError, TypeError):
        for device in ("cpu", "cuda"):
            enabled = torch.is_autocast_enabled(device)
            dtype = torch.get_autocast_dtype(device) if enabled else None
            makers.append(partial(torch.autocast, device, dtype, enabled))
        makers.append(partial(_on_device, torch, torch.get_default_device()))
    return list(makers)


def _on_device(torch: Any, device: Any) -> Any:
    # Inside a device's block every call of PyTorch is slower, so it is entered only if need be.
    return ExitStack() if torch.get_default_device() == device else device


def _set_environment(wanted: Mapping[str, str]) -> None:
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update(wanted)


def _directory() -> str:
    with suppress(FileNotFoundError):
        return os.getcwd()
    return ""


def _change_directory(path: str) -> None:
    with suppress(OSError):  # it was a temporary one; a fit that asked for it is then refused
        os.chdir(path)


def _set_pandas_options(wanted: Mapping[str, Any]) -> None:
    with warnings.catch_warnings(action="ignore"):  # of deprecated options, which the user has had
        for name in changed_pandas_options(display=False).keys() - wanted.keys():
            pd.reset_option(name)
        for name, value in wanted.items():
            pd.set_option(name, value)
