"""An estimator as a chain of steps, so that algorithms can share the steps that they agree on."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sklearn
from sklearn.pipeline import Pipeline

from pytest_mlexp.fingerprint import Fingerprint, fingerprint
from pytest_mlexp.fit.shortcuts import ensembles
from pytest_mlexp.fit.templates import Template
from pytest_mlexp.hashing import digest, unique_key
from pytest_mlexp.spec.estimators.algorithm import Algorithm, is_pairwise

_PIPELINE_OPTIONS = {"steps", "memory", "verbose", "transform_input"}


@dataclass(frozen=True, eq=False)
class Chain:
    """The steps of a pipeline, or any other estimator as one step, with keys for sharing them."""

    names: tuple[str, ...]  # of a pipeline's steps; empty for any other estimator
    steps: tuple[Any, ...]
    prefixes: tuple[str, ...]  # a key for each leading step, with all before it
    family: str  # equal where only the size of the final ensemble differs
    size: int | None
    pairwise: bool

    @property
    def root(self) -> str:
        """Chains with one root have work in common."""
        return self.prefixes[0] if self.prefixes else self.family

    def templates(self) -> list[Template]:
        paths: list[tuple[str, ...]] = [(name,) for name in self.names] or [()]
        return [Template(step, path) for step, path in zip(self.steps, paths, strict=True)]


def chain_of(algorithm: Algorithm, *, share_steps: bool, share_sizes: bool) -> Chain:
    """Split an algorithm. Pipelines are fitted step by step, shared or not, for one outcome."""
    estimator = algorithm.estimator
    named = _plain_steps(estimator)
    names, steps = zip(*named, strict=True) if named else ((), (estimator,))
    pairwise = is_pairwise(estimator)
    key, keys = digest(pairwise), []
    for name, step in named[:-1]:
        found = fingerprint(step) if share_steps else None
        key = _extended(key, name, step, found) if found else unique_key()
        keys.append(key)
    size = ensembles.size_of(steps[-1]) if share_sizes else None
    last = ensembles.without_size(steps[-1]) if size else None
    found = fingerprint(last) if size else None
    # Project code inside an ensemble, or patched into it, may not leave its members independent.
    if found and not found.modules:
        family = _extended(key, names[-1] if names else "", last, found)
    else:
        family, size = unique_key(), None
    return Chain(names, steps, tuple(keys), family, size, pairwise)


def have_code_apart(chains: Sequence[Chain]) -> bool:
    """Say whether code that could read or do anything comes after the steps that all share."""
    prefixes = zip(*(chain.prefixes for chain in chains), strict=False)
    shared = sum(len(set(keys)) == 1 for keys in prefixes)
    return not fingerprint([chain.steps[shared:] for chain in chains]).is_plain


def _extended(key: str, name: str, step: Any, found: Fingerprint) -> str:
    # A step's name matters only through the seeds that are derived from it.
    seeded_by = name if Template(step).unseeded else ""
    return digest(key, seeded_by, found.key or unique_key())


def _plain_steps(estimator: Any) -> list[tuple[str, Any]]:
    """Return a pipeline's steps if fitting them in turn is all that it would do."""
    if type(estimator) is not Pipeline or sklearn.get_config()["enable_metadata_routing"]:
        return []
    methods = [inspect.getattr_static(Pipeline, name) for name in ("fit", "predict")]
    patched = any(not method.__module__.startswith("sklearn.") for method in methods)
    # An option that a later scikit-learn adds may change how a pipeline is fitted.
    if patched or estimator.get_params(deep=False).keys() != _PIPELINE_OPTIONS:
        return []
    steps = [(name, step) for name, step in estimator.steps if step not in (None, "passthrough")]
    valid = len(dict(estimator.steps)) == len(estimator.steps) and all(
        hasattr(step, "fit") and hasattr(step, "transform") for _, step in steps[:-1]
    )
    plain = estimator.transform_input in (None, (), ("X_val",))
    return steps if valid and plain else []
