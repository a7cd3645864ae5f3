"""Keys for all that decides a fit's outcome: parameters, code, libraries and what it reads."""

from pytest_mlexp.fingerprint.changes import changed_names, describe_changes
from pytest_mlexp.fingerprint.ingredients import (
    Examined,
    Fingerprint,
    config_ingredients,
    examine,
    fingerprint,
)
from pytest_mlexp.fingerprint.inputs import (
    current_inputs,
    input_ingredients,
    inputs_hold,
    kept_to_call,
    unseen_causes,
)
from pytest_mlexp.fingerprint.paths import set_root
from pytest_mlexp.fingerprint.watching.rows import named_files
from pytest_mlexp.fingerprint.watching.watch import Watch

__all__ = [
    "Examined",
    "Fingerprint",
    "Watch",
    "changed_names",
    "config_ingredients",
    "current_inputs",
    "describe_changes",
    "examine",
    "fingerprint",
    "input_ingredients",
    "inputs_hold",
    "kept_to_call",
    "named_files",
    "set_root",
    "unseen_causes",
]
