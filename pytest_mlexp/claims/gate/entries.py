"""Today's series as baseline entries, and finding the recorded entry for each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.claims.gate import baseline
from pytest_mlexp.claims.gate.baseline import BaselineEntry, BaselineKey
from pytest_mlexp.claims.gate.guard import ingredients_of
from pytest_mlexp.claims.gating import FIXTURE, Gating
from pytest_mlexp.data.content import content_key
from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import digest
from pytest_mlexp.records import POINT, MetricSpec
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.scores.reading import read_pooled, row_scorer
from pytest_mlexp.scores.series import Series

UPDATE = "add --mlexp-update-baseline and commit the file"


class Entries:
    """The entries of a baseline file, as one test or fixture may use them."""

    def __init__(self, gating: Gating) -> None:
        self.file, content = gating.read_baseline()
        self.exists = content is not None
        self._gating = gating
        self._by_test: Mapping[str, list[BaselineEntry]] = {}
        if content is not None:
            self._by_test = baseline.read(content, self.file, salvage=gating.update)
        self.own = self._by_test.get(gating.owner, [])

    def key(self, series: Series, metric: MetricSpec) -> BaselineKey:
        point = series.unit.point
        factors = series.crossed_factors if point is None else {POINT: point}
        dataset = series.experiment.dataset
        return baseline.key_of(self._gating.owner, series.label, dataset, factors, metric.name)

    def find(self, series: Sequence[Series], metric: MetricSpec) -> dict[Series, BaselineEntry]:
        """Return the entries of the series that have one, under this test's name or its old one."""
        keys = {one: self.key(one, metric)[1:-1] for one in series}

        def among(entries: list[BaselineEntry]) -> dict[Series, BaselineEntry]:
            known = {each.key[1:-1]: each for each in entries if each.key.metric == metric.name}
            known |= {each.key[1:-1]: each for each in entries if each.identity == metric.identity}
            return {one: known[key] for one, key in keys.items() if key in known}

        if self.own:
            return among(self.own)
        inherited = [found for entries in self._inheritable() if (found := among(entries))]
        return inherited[0] if len(inherited) == 1 else {}

    def orphans(self) -> list[str]:
        """Return the tests that have entries and no longer exist."""
        return list(filter(self._gating.is_gone, self._by_test))

    def sweep_seed(self, series: Series) -> int | None:
        """Return the seed of a sweep's entries. Under another, its points have other names."""
        own = (each for each in self.own if each.key.algorithm == series.label)
        return next((each.seed for each in own if f'"{POINT}"' in each.key.factors), None)

    def _inheritable(self) -> Iterator[list[BaselineEntry]]:
        """Yield the entries of each test that this may once have been."""
        is_fixture = self._gating.owner.startswith(FIXTURE)
        for test, entries in self._by_test.items():
            # Format 1, which has no identities, kept a fixture's entries under its first test.
            if self._gating.is_gone(test) or (is_fixture and entries[0].identity is None):
                yield entries


def require_all_compared(gating: Gating) -> None:
    """Refuse a test that has passed its gates, but left out something that they used to cover."""
    entries = Entries(gating)
    algorithms = {each.key.algorithm for each in entries.own if each.key in gating.compared}
    left = [
        f"{each.key.algorithm} on {each.key.dataset or 'trials'} ({each.key.metric})"
        for each in entries.own
        # In format 1, the other algorithms may be those of a fixture's gate.
        if each.key not in gating.compared and (each.identity or each.key.algorithm in algorithms)
    ]
    if left:
        raise UsageError(
            f"The baseline in {entries.file} has entries that this test no longer gates: "
            f"{listing(dict.fromkeys(left))}. If that is intended, {UPDATE}."
        )


def data_key(series: Series) -> str:
    return digest([term.series.experiment.dataset_key for term in series.terms])


def rows_key(series: Series) -> str | None:
    """Return a digest of all that the data holds besides its features, if that is at hand."""
    fitted = series.terms[0].series
    data = fitted.table.refitter.experiment(fitted).data if fitted.table.refitter else None
    if data is None:
        return None
    table = data.problem().table
    return content_key((table.y, table.groups, table.sample_weight, table.positive))


def entry_of(key: BaselineKey, sample: Sample) -> BaselineEntry:
    """Return the entry that records all of a series' scores."""
    series, metric = sample.pair.a, sample.metric
    entry = BaselineEntry(
        key=key,
        seed=series.experiment.seed,
        data=data_key(series),
        rows=rows_key(series),
        splits=series.design.key,
        scores=baseline.shortened(sample.a.tolist()),
        ingredients=ingredients_of(series),
        identity=metric.identity,
        pooled=sample.pooled,
    )
    # A later model is compared with the pooled mean, if its folds cannot define the metric.
    try:
        if not (sample.pooled or row_scorer(series.table, metric).can_pool):
            return entry
    except UsageError:  # it is not computed from predictions
        return entry
    mean = pooled_mean(series, metric)
    return replace(entry, pooled_mean=mean) if math.isfinite(mean) else entry


def pooled_mean(series: Series, metric: MetricSpec) -> float:
    return baseline.shortened([read_pooled(series, metric).mean()])[0]
