"""Which factor explains most of the variance between experiments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pytest_mlexp.analysis.anova import Grid, is_grid
from pytest_mlexp.analysis.noise import LEVEL, draw_errors
from pytest_mlexp.analysis.surrogate import Array, Shares, Surrogate
from pytest_mlexp.analysis.variables import (
    Variable,
    characteristics,
    codes_of,
    defined_scores,
    factor_names,
    is_sweep,
    variable,
    varies,
)
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series

DRAWS = 200
MIN_POINTS = 10


def importance(
    results: Selection, metric: str | None = None, *, interactions: bool = False
) -> pd.DataFrame:
    """Return each factor's share of the variance; see `Results.importance`."""
    series, scores = results.working, defined_scores(results, metric)
    variables = _causes(series)
    means = np.array([values.mean() for values in scores])
    if not variables or np.ptp(means) <= 1e-12 * np.abs(means).max():
        raise UsageError(
            "importance() has nothing to explain: it needs a factor, algorithm or dataset that "
            f"varies, and {results.metric(metric).name} to vary between experiments."
        )
    rng = np.random.default_rng(0)
    points = codes_of([one.unit.point if one.in_sweep else one for one in series])
    model: Grid | Surrogate
    if not is_sweep(series) and is_grid(variables):
        model = Grid(variables, means, draw_errors(series, scores, DRAWS, rng), rng)
        shares = model.shares()
    elif points.max() + 1 >= MIN_POINTS:
        model = Surrogate(variables, means, points, rng)
        shares = model.shares(DRAWS)
    else:
        raise UsageError(
            f"importance() needs a full grid of factors or at least {MIN_POINTS} points, and "
            f"has {points.max() + 1}. Raise `samples`; ten for each factor is a fair start."
        )
    # The characteristics of a sweep's draws would restate its dimensions.
    if variables.get("dataset") == [one.experiment.dataset for one in series]:
        shares = _credit_characteristics(shares, series, model.main_effect("dataset"), rng)
    return _frame(shares, interactions)


def _causes(series: Sequence[Series]) -> dict[str, Variable]:
    columns = {
        name: variable(series, name) for name in ("algorithm", "dataset", *factor_names(series))
    }
    return {name: column for name, column in columns.items() if varies(column)}


def _credit_characteristics(
    shares: Shares, series: Sequence[Series], effects: Array, rng: np.random.Generator
) -> Shares:
    """Pass part of the datasets' share on. Each dataset counts once, however often it was used."""
    first = {one.experiment.dataset: index for index, one in enumerate(series)}
    positions = list(first.values())
    origins = codes_of([series[index].origin for index in positions])
    if origins.max() + 1 < MIN_POINTS or not np.ptp(effects):
        return shares
    described: Mapping[str, Variable] = characteristics([series[i] for i in positions])
    described = {name: c for name, c in described.items() if (name,) not in shares.terms}
    if not described:
        return shares
    parts = Surrogate(described, effects[positions], origins, rng, pairs=False).shares(DRAWS)
    used, dataset = np.flatnonzero(parts.estimate > 1e-9), shares.terms.index(("dataset",))

    def divide(whole: Array, fractions: Array) -> Array:
        passed = whole[..., [dataset]] * fractions[..., used]
        kept = whole.copy()
        kept[..., dataset] -= passed.sum(axis=-1)
        return np.concatenate([kept, passed], axis=-1)

    return Shares(
        shares.terms + [parts.terms[index] for index in used],
        divide(shares.estimate, parts.estimate),
        divide(shares.replicates, parts.replicates),
    )


def _frame(shares: Shares, interactions: bool) -> pd.DataFrame:
    terms, estimate, replicates = shares.terms, shares.estimate.round(9), shares.replicates.round(9)
    low, high = np.quantile(replicates, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    frame = pd.DataFrame(
        {
            "share": estimate,
            "low": np.floor(1000 * np.minimum(low, estimate)) / 1000,
            "high": np.maximum(high, estimate),
            "total": [estimate[[set(t) <= set(other) for other in terms]].sum() for t in terms],
            "unexplained": max(0.0, round(1 - shares.estimate.sum(), 9)),
        },
        index=pd.Index([" x ".join(term) for term in terms], name="factor"),
    )
    shown = [
        len(term) == 1 or (interactions and share > 0)
        for term, share in zip(terms, estimate, strict=True)
    ]
    return frame[shown].sort_values("share", ascending=False, kind="stable")
