"""Record what each metric computes, and whether a series' scores are pooled."""

import sqlalchemy as sa
from alembic import op

from pytest_mlexp.hashing import digest
from pytest_mlexp.traits import FORMULAS

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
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
