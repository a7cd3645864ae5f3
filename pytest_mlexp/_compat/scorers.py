"""What scikit-learn's scorers are made of. It has no public way to tell."""

import copy
from typing import Any

from sklearn.metrics import make_scorer, zero_one_loss


def scorer_parts(scorer: Any) -> dict[str, Any]:
    """Return the function, options, sign and response methods of what make_scorer made.

    With them, a metric can be computed from stored predictions, without the model.
    """
    if type(scorer) is not type(make_scorer(zero_one_loss)):
        return {"function": scorer}
    method = scorer._response_method
    methods = (method,) if isinstance(method, str) else tuple(method)
    if "predict_log_proba" in methods:  # which is never kept, so the scorer asks the model
        unsigned = copy.copy(scorer)
        unsigned._sign = 1
        return {"function": unsigned, "sign": scorer._sign}
    return {
        "function": scorer._score_func,
        "options": scorer._kwargs,
        "sign": scorer._sign,
        "methods": methods,
    }


def is_regression_metric(function: object) -> bool:
    return getattr(function, "__module__", "") == "sklearn.metrics._regression"
