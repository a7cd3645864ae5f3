"""The tables. They are private: users read the views. A change here needs a migration."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
    text,
)

from pytest_mlexp.records import CHARACTERISTICS

metadata = MetaData()


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False, autoincrement=False) for name in names]


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _table(name: str, key: str, *columns: list[Column[Any]], clustered: bool = False) -> Table:
    """Define a table. SQLite keeps a clustered one in key order, which suits short rows only."""
    return Table(
        f"mlexp_{name}",
        metadata,
        *(column for group in columns for column in group),
        PrimaryKeyConstraint(*key.split()),
        sqlite_with_rowid=not clustered,
    )


# Alembic's table, so that a new database can be stamped without importing Alembic.
version = _table("version", "version_num", _required(String(32), "version_num"))

# Small sequential ids for keys: a row can name a record that has not arrived yet, and new rows
# land at the end of each index, however large it is.
key = _table("key", "id", _required(Integer, "id"), _required(Text, "key"))
Index("mlexp_key_lookup", key.c.key, unique=True)

run = _table(
    "run",
    "id",
    _required(Integer, "id", "key_id"),
    _required(BigInteger, "written"),  # how many of its entries are in, so that none goes in twice
    _required(Text, "status", "started"),
    _optional(Text, "finished"),
    _required(BigInteger, "seed"),
    _optional(Text, "git_commit"),
    _optional(Integer, "git_dirty"),
    _required(Text, "python", "machine"),
    _optional(Text, "arguments"),
)
Index("mlexp_run_key", run.c.key_id, unique=True)

package = _table(
    "package",
    "run_id name",
    _required(Integer, "run_id"),
    _required(Text, "name", "version"),
    clustered=True,
)

algorithm = _table(
    "algorithm",
    "id",
    _required(Integer, "id"),
    _required(Text, "name", "estimator", "parameters", "ingredients"),
    _optional(Text, "sql_parameters"),  # as JSON that SQL can read, which has no NaN
    _optional(Text, "description"),
)

parameter = _table(
    "parameter",
    "algorithm_id name",
    _required(Integer, "algorithm_id"),
    _required(Text, "name"),
    _optional(Double, "number"),
    _optional(Text, "text"),
    clustered=True,
)

dataset = _table(
    "dataset",
    "id",
    _required(Integer, "id"),
    _required(Text, "name", "task"),
    *(_optional(BigInteger if n.startswith("n_") else Double, n) for n in CHARACTERISTICS),
)

experiment = _table(
    "experiment",
    "id",
    _required(Integer, "id", "algorithm_id"),
    _optional(Integer, "dataset_id"),
    _required(BigInteger, "seed"),
    _required(Text, "algorithm", "dataset", "factors", "ingredients"),
)

factor = _table(
    "factor",
    "experiment_id name",
    _required(Integer, "experiment_id"),
    _required(Text, "name"),
    _optional(Double, "number"),
    _optional(Text, "text"),
    clustered=True,
)

metric = _table(
    "metric",
    "id",
    _required(Integer, "id", "greater_is_better"),
    _required(Text, "name", "part"),
    _optional(Text, "identity"),
)

design = _table(
    "design",
    "id",
    _required(Integer, "id"),
    _required(Text, "record"),
    _optional(Text, "kind"),
    _optional(BigInteger, "n_splits", "n_repeats", "n_rows", "grouped"),
    _optional(Double, "n_train", "n_test"),
)

targets = _table("targets", "id", _required(Integer, "id"), _required(LargeBinary, "content"))

fold = _table(
    "fold",
    "experiment_id split_id inputs_id",
    _required(Integer, "experiment_id"),
    _required(BigInteger, "split_id", "inputs_id"),
    _required(Integer, "run_key_id"),
    _required(Text, "split", "indices"),
    _required(BigInteger, "repeat", "fold", "n_train", "n_test"),
    _optional(Double, "fit_time", "fit_cpu_time", "predict_time"),
    _optional(BigInteger, "tp", "fp", "tn", "fn"),
    _required(Text, "inputs", "warnings", "kinds"),
    _optional(LargeBinary, "predictions"),  # last, so that SQLite reads it only on request
)

# The last step's time is a row of `score` under this key. As a column of `fold` it would follow the
# predictions, which SQLite would then read at every lookup.
LAST_STEP = "last_step_time"

# Here and in `used_score`, a row whose value is NULL is an undefined score: SQLite has no NaN.
score = _table(
    "score",
    "experiment_id split_id inputs_id metric_id",
    _required(Integer, "experiment_id"),
    _required(BigInteger, "split_id", "inputs_id"),
    _required(Integer, "metric_id"),
    _optional(Double, "value"),
    clustered=True,
)
# Its condition for PostgreSQL is set with that database, since naming a dialect imports it.
undefined = Index("mlexp_score_undefined", score.c.metric_id, sqlite_where=text("value IS NULL"))

kept = _table(
    "kept",
    "experiment_id split_id inputs_id metric_id",
    _required(Integer, "experiment_id"),
    _required(BigInteger, "split_id", "inputs_id"),
    _required(Integer, "metric_id"),
    _required(Text, "value"),
)

# One metric of one experiment on one design in one run, under the names that the run gave them.
series = _table(
    "series",
    "id",
    _required(Integer, "id", "run_id", "experiment_id", "metric_id"),
    _required(BigInteger, "label"),  # a hash of the algorithm's and dataset's names and the factors
    _required(Text, "algorithm", "dataset", "factors", "metric", "part"),
    _required(Integer, "greater_is_better", "folds", "undefined"),
    _optional(Double, "mean"),
    _optional(Integer, "pooled"),
    _optional(Double, "support"),
    _optional(Integer, "design_id"),  # NULL where format 1 put several designs in one series
)
Index("mlexp_series_run", series.c.run_id, series.c.experiment_id)
Index("mlexp_series_label", series.c.label, series.c.run_id)

used_score = _table(
    "used_score",
    "series_id repeat fold split_id",
    _required(Integer, "series_id"),
    _required(BigInteger, "repeat", "fold", "split_id"),
    _optional(Double, "value"),
    clustered=True,
)

use = _table(
    "use",
    "run_id entry",
    _required(Integer, "run_id"),
    _required(BigInteger, "entry"),
    _required(Integer, "series_id", "design_id", "position"),
    _optional(Text, "test"),
    _required(Text, "evaluation", "call", "origin"),
    _optional(Text, "error"),
    _required(LargeBinary, "scores"),
    _optional(Text, "tags", "targets", "kept"),
)

failure = _table(
    "failure",
    "run_id entry",
    _required(Integer, "run_id"),
    _required(BigInteger, "entry"),
    _required(Integer, "experiment_id"),
    _required(BigInteger, "repeat", "fold"),
    _required(Text, "split", "cause", "message"),
)

claim = _table(
    "claim",
    "run_id entry",
    _required(Integer, "run_id"),
    _required(BigInteger, "entry"),
    _optional(Text, "test"),
    _required(Text, "claim", "status"),
    _optional(Double, "estimate", "low", "high", "p_value"),
    _required(Text, "method", "metric", "marks", "text", "record"),
)
