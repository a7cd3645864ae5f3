"""Add metrics' identities, pooled scores, tags, targets, kept values and more for SQL to read."""

import json

import sqlalchemy as sa
from alembic import op

from pytest_mlexp.hashing import digest
from pytest_mlexp.store.entries import design_from
from pytest_mlexp.store.tables.catalogue import describe_design
from pytest_mlexp.store.tables.rows import execute, levels_json
from pytest_mlexp.traits import FORMULAS

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _identify_metrics()
    _describe_for_sql()
    for name in ("tags", "targets", "kept"):
        op.add_column("mlexp_use", sa.Column(name, sa.Text))
    op.create_table(
        "mlexp_targets",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "mlexp_kept",
        sa.Column("experiment_id", sa.Integer, primary_key=True),
        sa.Column("split_id", sa.BigInteger, primary_key=True),
        sa.Column("inputs_id", sa.BigInteger, primary_key=True),
        sa.Column("metric_id", sa.Integer, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )


def _describe_for_sql() -> None:
    connection = op.get_bind()
    for name in ("sql_parameters", "description"):
        op.add_column("mlexp_algorithm", sa.Column(name, sa.Text))
    for number, text in execute(connection, "SELECT id, parameters FROM mlexp_algorithm"):
        sql = "UPDATE mlexp_algorithm SET sql_parameters = ? WHERE id = ?"
        execute(connection, sql, (levels_json(json.loads(text)), number))

    counts = dict.fromkeys(("n_splits", "n_repeats", "n_rows", "grouped"), sa.BigInteger)
    columns = {"kind": sa.Text, **counts, "n_train": sa.Double, "n_test": sa.Double}
    for name, kind in columns.items():
        op.add_column("mlexp_design", sa.Column(name, kind))
    sql = f"UPDATE mlexp_design SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?"
    for number, text in execute(connection, "SELECT id, record FROM mlexp_design"):
        execute(connection, sql, (*describe_design(design_from(json.loads(text))), number))

    op.add_column("mlexp_series", sa.Column("design_id", sa.Integer))
    on_one_design = """
        SELECT min(design_id), series_id FROM mlexp_use
        GROUP BY series_id HAVING min(design_id) = max(design_id)"""
    for row in execute(connection, on_one_design):
        execute(connection, "UPDATE mlexp_series SET design_id = ? WHERE id = ?", row)


def _identify_metrics() -> None:
    op.add_column("mlexp_metric", sa.Column("identity", sa.Text))
    op.add_column("mlexp_series", sa.Column("pooled", sa.Integer))
    op.add_column("mlexp_series", sa.Column("support", sa.Double))
    op.execute("UPDATE mlexp_series SET pooled = 0, support = 1")
    connection = op.get_bind()
    metrics = sa.text("SELECT m.id, k.key FROM mlexp_metric m JOIN mlexp_key k ON k.id = m.id")
    update = sa.text("UPDATE mlexp_metric SET identity = :identity WHERE id = :id")
    keys = {row.id: row.key for row in connection.execute(metrics)}
    identities = {key: key for key in keys.values()} | _named_keys(connection)
    # The training part has a key of its own, and computes the same.
    identities |= {digest(key, "train"): identity for key, identity in identities.items()}
    for number, key in keys.items():
        connection.execute(update, {"id": number, "identity": identities[key]})


def _named_keys(connection: sa.Connection) -> dict[str, str]:
    """Return the built-in metrics by their keys in format 1. A label would prove nothing."""
    versions = sa.text("SELECT DISTINCT version FROM mlexp_package WHERE name = 'scikit-learn'")
    return {
        digest("metric", name, version): name
        for version in connection.scalars(versions)
        for formula in FORMULAS
        for name in (formula, f"neg_{formula}")
    }
