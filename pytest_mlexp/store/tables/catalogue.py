"""Algorithms, datasets, experiments, metrics and designs: each is kept as it was first seen."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, Table

from pytest_mlexp.records import (
    CHARACTERISTICS,
    AlgorithmRecord,
    DatasetRecord,
    Design,
    ExperimentRecord,
    Level,
    MetricSpec,
    Targets,
)
from pytest_mlexp.store.entries import design_from, to_json
from pytest_mlexp.store.tables import schema
from pytest_mlexp.store.tables.rows import (
    SqlRow,
    execute_in,
    insert,
    intern,
    levels_json,
    real,
    storable,
)

Described = AlgorithmRecord | DatasetRecord | ExperimentRecord | MetricSpec | Design | Targets

TABLES: dict[type, Table] = {
    AlgorithmRecord: schema.algorithm,
    DatasetRecord: schema.dataset,
    ExperimentRecord: schema.experiment,
    MetricSpec: schema.metric,
    Design: schema.design,
    Targets: schema.targets,
}


def write_catalogue(connection: Connection, records: Iterable[Described]) -> dict[str, int]:
    """Add the records that are new, and return the ids of all their keys."""
    by_kind: dict[type, dict[str, Any]] = {kind: {} for kind in TABLES}
    levels: dict[tuple[str, str], Level] = {}
    for record in records:
        by_kind[type(record)].setdefault(record.key, record)
        if isinstance(record, ExperimentRecord):
            for name, value in record.factors.items():
                levels.setdefault((record.key, name), value)
    keys = [key for group in by_kind.values() for key in group]
    for experiment in by_kind[ExperimentRecord].values():
        keys += filter(None, (experiment.algorithm_key, experiment.dataset_key))
    ids = intern(connection, keys)

    # A known experiment can gain factors, by turning up as a point of a sweep.
    factors = [_level(ids[key], name, value) for (key, name), value in levels.items()]
    rows: dict[Table, list[SqlRow]] = {schema.factor: factors}
    for kind, group in by_kind.items():
        sql = f"SELECT id FROM {TABLES[kind].name} WHERE id IN ({{}})"
        known = {number for (number,) in execute_in(connection, sql, map(ids.get, group))}
        for key, record in group.items():
            if ids[key] not in known:
                rows.setdefault(TABLES[kind], []).append((ids[key], *_columns(record, ids)))
                if kind is AlgorithmRecord:
                    parameters = (_level(ids[key], *item) for item in record.parameters.items())
                    rows.setdefault(schema.parameter, []).extend(parameters)
    for table, new in rows.items():
        insert(connection, table, new)
    return ids


def _columns(record: Described, ids: Mapping[str, int]) -> SqlRow:
    match record:
        case AlgorithmRecord():
            texts = (record.name, record.estimator)
            mappings = map(to_json, (record.parameters, record.ingredients))
            for_sql = levels_json(record.parameters), storable(record.description) or None
            return (*map(storable, texts), *mappings, *for_sql)
        case DatasetRecord():
            values = (real(record.characteristics.get(name)) for name in CHARACTERISTICS)
            return (storable(record.name), record.task, *values)
        case ExperimentRecord():
            return (
                ids[record.algorithm_key],
                ids[record.dataset_key] if record.dataset_key else None,
                int(record.seed),
                storable(record.algorithm),
                storable(record.dataset),
                levels_json(record.factors),
                to_json(record.ingredients),
            )
        case MetricSpec():
            return (
                int(record.greater_is_better),
                storable(record.name),
                record.part,
                storable(record.identity),
            )
        case Design():
            return (to_json(record), *describe_design(record))
        case Targets():
            return (record.content,)


def describe_design(design: Design) -> SqlRow:
    """Return the columns of a design that follow its record."""
    splits = design.splits
    repeats = len({split.repeat for split in splits})
    sizes = zip(*((split.n_train, split.n_test) for split in splits), strict=True)
    means = [sum(each) / len(splits) for each in sizes] or [None, None]
    return design.kind, len(splits), repeats, design.rows, int(design.grouped), *means


def _level(owner: int, name: str, value: Level) -> SqlRow:
    number = real(value) if isinstance(value, int | float) else None
    return owner, storable(name), number, None if value is None else storable(str(value))


def _read(connection: Connection, table: Table, keys: Iterable[str]) -> list[SqlRow]:
    sql = f"SELECT k.key, t.* FROM mlexp_key k JOIN {table.name} t ON t.id = k.id"
    return execute_in(connection, sql + " WHERE k.key IN ({})", set(keys))


def keys_by_id(connection: Connection, ids: Iterable[int | None]) -> dict[int, str]:
    sql = "SELECT id, key FROM mlexp_key WHERE id IN ({})"
    return dict(execute_in(connection, sql, set(ids) - {None}))


def read_algorithms(connection: Connection, keys: Iterable[str]) -> dict[str, AlgorithmRecord]:
    return {
        key: AlgorithmRecord(
            key=key,
            name=name,
            estimator=estimator,
            parameters=json.loads(parameters),
            ingredients=json.loads(ingredients),
            description=description or "",
        )
        for key, _, name, estimator, parameters, ingredients, _, description in _read(
            connection, schema.algorithm, keys
        )
    }


def read_datasets(connection: Connection, keys: Iterable[str]) -> dict[str, DatasetRecord]:
    return {
        key: DatasetRecord(
            key=key,
            name=name,
            task=task,
            characteristics=dict(zip(CHARACTERISTICS, values, strict=True)),
        )
        for key, _, name, task, *values in _read(connection, schema.dataset, keys)
    }


def read_experiments(connection: Connection, keys: Iterable[str]) -> dict[str, ExperimentRecord]:
    rows = _read(connection, schema.experiment, keys)
    named = keys_by_id(connection, (number for row in rows for number in row[2:4]))
    return {
        key: ExperimentRecord(
            key=key,
            algorithm=algorithm,
            algorithm_key=named[algorithm_id],
            dataset=dataset,
            dataset_key=named.get(dataset_id),
            factors=json.loads(factors),
            seed=seed,
            ingredients=json.loads(ingredients),
        )
        for key, _, algorithm_id, dataset_id, seed, algorithm, dataset, factors, ingredients in rows
    }


def read_metrics(connection: Connection, keys: Iterable[str]) -> dict[str, MetricSpec]:
    return {
        key: MetricSpec(
            key=key, name=name, identity=identity, greater_is_better=bool(greater), part=part
        )
        for key, _, greater, name, part, identity in _read(connection, schema.metric, keys)
    }


def read_designs(connection: Connection, keys: Iterable[str]) -> dict[str, Design]:
    rows = _read(connection, schema.design, keys)
    return {key: design_from(json.loads(record)) for key, _, record, *_ in rows}


def read_targets(connection: Connection, keys: Iterable[str]) -> dict[str, Targets]:
    rows = _read(connection, schema.targets, keys)
    return {key: Targets(key, content) for key, _, content in rows}
