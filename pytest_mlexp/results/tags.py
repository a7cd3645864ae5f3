"""A test's own parameters, as columns of its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_mlexp.data.dataset import Dataset
from pytest_mlexp.hashing import digest
from pytest_mlexp.records import Level
from pytest_mlexp.secrecy import redact_level
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.levels import parameter_column, to_level

_LONGEST = 200  # characters


def _level(name: str, value: object) -> Level:
    level = to_level(value)
    if not isinstance(level, str):
        return level
    text = redact_level(name, level)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}... {digest(text)[:8]}"


def with_tags(
    experiments: Sequence[Experiment], parameters: Mapping[str, object]
) -> Sequence[Experiment]:
    """Add the parameters to the experiments' records, but for those that would repeat a column."""
    records = [each.record for each in experiments]
    columns = {}
    for name, value in parameters.items():
        if isinstance(value, Dataset):
            continue
        column, level = parameter_column(name), _level(name, value)
        if any(record.factors.get(column, level) != level for record in records):
            columns[f"param_{column}"] = level
        elif not any(
            column in record.factors or (level and level in (record.algorithm, record.dataset))
            for record in records
        ):
            columns[column] = level
    if not columns:
        return experiments
    return [replace(each, record=each.record.tagged(columns)) for each in experiments]
