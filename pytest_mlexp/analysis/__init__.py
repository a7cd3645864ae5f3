"""The analyses behind the methods of Results."""

from pytest_mlexp.analysis.bias_variance import bias_variance
from pytest_mlexp.analysis.display import claim_html, results_html
from pytest_mlexp.analysis.effect import effect
from pytest_mlexp.analysis.importance import importance
from pytest_mlexp.analysis.margins import margins
from pytest_mlexp.analysis.plotting import Plots
from pytest_mlexp.analysis.rule import Rule, rule
from pytest_mlexp.analysis.simplest import simplest

__all__ = [
    "Plots",
    "Rule",
    "bias_variance",
    "claim_html",
    "effect",
    "importance",
    "margins",
    "results_html",
    "rule",
    "simplest",
]
