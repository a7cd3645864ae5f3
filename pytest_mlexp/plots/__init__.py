"""Pure functions from plain data to Matplotlib figures. Matplotlib loads with the first figure."""

from pytest_mlexp.plots.curve import Line, curve
from pytest_mlexp.plots.intervals import differences, importance, slices
from pytest_mlexp.plots.margins import margins
from pytest_mlexp.plots.ranks import critical_difference, pairwise
from pytest_mlexp.plots.scatter import scatter
from pytest_mlexp.plots.tradeoff import tradeoff

__all__ = [
    "Line",
    "critical_difference",
    "curve",
    "differences",
    "importance",
    "margins",
    "pairwise",
    "scatter",
    "slices",
    "tradeoff",
]
