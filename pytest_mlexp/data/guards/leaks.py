"""The leaks that are guarded against, by the names under which a dataset can allow them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

from pytest_mlexp.errors import DataError

Leak = Literal[
    "row_number",
    "target_in_features",
    "index_mismatch",
    "split_groups",
    "shuffled_dates",
    "split_copies",
]
Allow: TypeAlias = Leak | Iterable[Leak]


def check_allow(allow: Allow) -> frozenset[Leak]:
    """Return the leaks that an `allow=` argument names."""
    names = list(allow) if isinstance(allow, Iterable) and not isinstance(allow, str) else [allow]
    for name in names:
        if name not in get_args(Leak):
            raise DataError(
                f"allow={name!r} is not understood. Give one or a list of "
                f"{', '.join(map(repr, get_args(Leak)))}."
            )
    return frozenset(names)


def way_out(leak: Leak) -> str:
    """Return the sentence that ends a refusal."""
    return f"If the data is meant so, give the Dataset allow={leak!r}."
