"""Giving scikit-learn the array that it would make of a numeric DataFrame.

It inspects each column on each call, which takes longer than many a fit. Only the estimators of
some listed modules are treated this way, and a test holds each to the same predictions. One that
moves to another module gets the DataFrame.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import sklearn

from pytest_mlexp._compat.models import MODULES_IGNORING_NAMES
from pytest_mlexp.fit.templates import is_flat


def ignores_names(step: Any) -> bool:
    """Say whether a step does the same on a numeric DataFrame as on its values."""
    return (
        type(step).__module__.startswith(MODULES_IGNORING_NAMES)
        and is_flat(step)
        and sklearn.get_config()["transform_output"] == "default"
    )


def is_numeric_frame(X: Any) -> bool:
    return type(X) is pd.DataFrame and all(
        isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(X.dtypes.tolist())
    )
