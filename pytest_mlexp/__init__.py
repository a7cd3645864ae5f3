"""Reproducible machine-learning experiments as pytest tests.

Names load on first use: pytest imports this package in every run, experiments or not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_mlexp.claims.verdict import Verdict as Verdict
    from pytest_mlexp.data.dataset import Dataset as Dataset
    from pytest_mlexp.data.generator import make_concept as make_concept
    from pytest_mlexp.errors import DataError as DataError
    from pytest_mlexp.errors import FoldError as FoldError
    from pytest_mlexp.errors import Inconclusive as Inconclusive
    from pytest_mlexp.errors import MlexpError as MlexpError
    from pytest_mlexp.errors import StoreError as StoreError
    from pytest_mlexp.errors import UsageError as UsageError
    from pytest_mlexp.fingerprint.watching.watch import reads as reads
    from pytest_mlexp.lab import Lab as Lab
    from pytest_mlexp.results.results import Results as Results
    from pytest_mlexp.spec.estimators.seeds import fit_seed as fit_seed
    from pytest_mlexp.spec.factors import Factor as Factor
    from pytest_mlexp.spec.factors import FeatureNoise as FeatureNoise
    from pytest_mlexp.spec.factors import IrrelevantFeatures as IrrelevantFeatures
    from pytest_mlexp.spec.factors import LabelNoise as LabelNoise
    from pytest_mlexp.spec.factors import MissingValues as MissingValues
    from pytest_mlexp.spec.factors import Parameter as Parameter
    from pytest_mlexp.spec.factors import RedundantFeatures as RedundantFeatures
    from pytest_mlexp.spec.factors import Shift as Shift
    from pytest_mlexp.spec.factors import TrainSize as TrainSize
    from pytest_mlexp.spec.metrics import Metric as Metric
    from pytest_mlexp.spec.space import Space as Space

_EXPORTS = {
    "data.dataset": ["Dataset"],
    "data.generator": ["make_concept"],
    "spec.factors": [
        "Factor",
        "FeatureNoise",
        "IrrelevantFeatures",
        "LabelNoise",
        "MissingValues",
        "Parameter",
        "RedundantFeatures",
        "Shift",
        "TrainSize",
    ],
    "spec.metrics": ["Metric"],
    "spec.estimators.seeds": ["fit_seed"],
    "spec.space": ["Space"],
    "errors": ["DataError", "FoldError", "Inconclusive", "MlexpError", "StoreError", "UsageError"],
    "fingerprint.watching.watch": ["reads"],
    "lab": ["Lab"],
    "results.results": ["Results"],
    "claims.verdict": ["Verdict"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
