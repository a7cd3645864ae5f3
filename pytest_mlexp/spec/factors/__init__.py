"""Factors: what an experiment varies besides the algorithm and the dataset."""

from pytest_mlexp.spec.factors.base import Factor as Factor
