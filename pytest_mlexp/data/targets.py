"""Targets that came as pandas objects, and go to learners and scorers as such."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from pytest_mlexp.data.content import content_key
from pytest_mlexp.data.table import Rows, Table, TargetForm


def with_target_form(table: Table, y: Any) -> Table:
    """Return the table with what its array of targets leaves out of the `y` that was given."""
    if isinstance(y, pd.Categorical):
        y = pd.Series(y)
    if not isinstance(y, pd.Series | pd.DataFrame):
        return table
    columns = list(y.items()) if isinstance(y, pd.DataFrame) else [(y.name, y)]
    has_classes = table.task != "regression"
    form = TargetForm(
        index=None if hasattr(table.X, "iloc") else y.index,
        names=tuple(name for name, _ in columns),
        categories=tuple(
            column.dtype if has_classes and column.dtype == "category" else None
            for _, column in columns
        ),
        values_key=table.key,
    )
    categories = [dtype and (dtype.categories, bool(dtype.ordered)) for dtype in form.categories]
    key = content_key((table.key, form.index, form.names, categories))
    return replace(table, key=key, form=form)


def targets_of(table: Table, rows: Rows) -> Any:
    """Return a copy of the rows' targets, in the form that the dataset's were given in."""
    form = table.form
    if form is None:
        return rows.y.copy()
    index = _index_of(table, form, rows)
    columns = [
        pd.Series(values, index=index, name=name, dtype=dtype, copy=True)
        for values, name, dtype in zip(
            rows.y.reshape(len(rows.y), -1).T, form.names, form.categories, strict=True
        )
    ]
    return columns[0] if rows.y.ndim == 1 else pd.concat(columns, axis=1)


def _index_of(table: Table, form: TargetForm, rows: Rows) -> pd.Index | None:
    if hasattr(rows.X, "iloc"):
        return rows.X.index  # rows are matched by position, so pandas must match them likewise
    if len(rows.positions) != len(rows.y):  # a factor has added rows
        return None
    return (table.X.index if form.index is None else form.index).take(rows.positions)


def ordered_classes(table: Table) -> list[Hashable] | None:
    """Return the classes from low to high, unused ones too, if the target is ordered."""
    dtype = table.form.categories[0] if table.form and table.y.ndim == 1 else None
    return dtype.categories.tolist() if dtype and dtype.ordered else None
