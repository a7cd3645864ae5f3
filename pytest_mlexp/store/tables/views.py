"""The documented views. They stay as they are when the tables beneath them change."""

from sqlalchemy import Connection, text

from pytest_mlexp.records import CHARACTERISTICS
from pytest_mlexp.store.tables.schema import LAST_STEP

# The prefix keeps `where metric = 'accuracy'` from mixing training scores with test scores.
_METRIC = "CASE {0}.part WHEN 'train' THEN 'train_' || {0}.{1} ELSE {0}.{1} END AS metric"
# A pooled score belongs to a whole repeat.
_FOLD = "CASE WHEN s.pooled = 0 THEN v.fold END AS fold"
_VALUE = "v.value, CASE WHEN v.value IS NULL THEN 1 ELSE 0 END AS undefined"
_IDENTITY = "(SELECT m.identity FROM mlexp_metric m WHERE m.id = s.metric_id) AS metric_identity"
_FACTORS = "CAST({}.factors AS {{json}}) AS factors"
_PARAMETERS = "CAST(a.sql_parameters AS {json})"
_LAST_STEP = f"""(
    SELECT t.value FROM mlexp_score t
    WHERE (t.experiment_id, t.split_id, t.inputs_id) = (f.experiment_id, f.split_id, f.inputs_id)
          AND t.metric_id = (SELECT id FROM mlexp_key WHERE key = '{LAST_STEP}'))"""

# SQLite reads the left side of a CROSS JOIN first, so a filter on names skips whole experiments.
VIEWS = {
    "runs": """
        SELECT r.id AS run_id, r.started, r.status, r.seed, r.git_commit, r.git_dirty, r.finished,
               r.python, r.machine, r.arguments, k.key
        FROM mlexp_run r JOIN mlexp_key k ON k.id = r.key_id""",
    "scores": f"""
        SELECT s.run_id, s.algorithm, s.dataset, v.repeat, {_FOLD}, {_METRIC.format("s", "metric")},
               {_VALUE}, {_FACTORS.format("s")}, s.greater_is_better,
               e.algorithm_id, e.dataset_id, s.experiment_id, v.split_id, s.id AS series_id,
               s.pooled, {_IDENTITY}, s.design_id
        FROM mlexp_series s CROSS JOIN mlexp_experiment e CROSS JOIN mlexp_used_score v
        WHERE e.id = s.experiment_id AND v.series_id = s.id""",
    "means": f"""
        SELECT s.run_id, s.algorithm, s.dataset, {_METRIC.format("s", "metric")}, s.mean, s.folds,
               s.undefined, {_FACTORS.format("s")}, s.greater_is_better,
               e.algorithm_id, e.dataset_id, s.experiment_id, s.id AS series_id,
               s.pooled, {_IDENTITY}, s.design_id,
               (SELECT {_PARAMETERS} FROM mlexp_algorithm a WHERE a.id = e.algorithm_id)
               AS parameters
        FROM mlexp_series s JOIN mlexp_experiment e ON e.id = s.experiment_id""",
    "all_scores": f"""
        SELECT e.algorithm, e.dataset, f.repeat, f.fold, {_METRIC.format("m", "name")}, {_VALUE},
               {_FACTORS.format("e")}, m.greater_is_better, e.seed,
               e.algorithm_id, e.dataset_id, e.id AS experiment_id, v.split_id, v.inputs_id,
               m.identity AS metric_identity
        FROM mlexp_experiment e CROSS JOIN mlexp_score v CROSS JOIN mlexp_metric m
             CROSS JOIN mlexp_fold f
        WHERE v.experiment_id = e.id AND m.id = v.metric_id AND f.experiment_id = v.experiment_id
              AND f.split_id = v.split_id AND f.inputs_id = v.inputs_id""",
    "claims": """
        SELECT run_id, test, claim, status, estimate, p_value, low, high, method, metric, marks,
               text
        FROM mlexp_claim""",
    "tests": "SELECT DISTINCT run_id, test, series_id, error FROM mlexp_use",
    "algorithms": f"""
        SELECT a.id AS algorithm_id, a.name, a.estimator, k.key, {_PARAMETERS} AS parameters,
               a.description
        FROM mlexp_algorithm a JOIN mlexp_key k ON k.id = a.id""",
    "parameters": "SELECT algorithm_id, name, number, text FROM mlexp_parameter",
    "datasets": f"""
        SELECT d.id AS dataset_id, d.name, d.task, {", ".join(CHARACTERISTICS)}, k.key
        FROM mlexp_dataset d JOIN mlexp_key k ON k.id = d.id""",
    "factors": "SELECT experiment_id, name, number, text FROM mlexp_factor",
    "folds": f"""
        SELECT e.algorithm, e.dataset, f.repeat, f.fold, f.n_train, f.n_test, f.fit_time,
               f.fit_cpu_time, f.predict_time,
               f.tp, f.fp, f.tn, f.fn, {_FACTORS.format("e")}, e.seed,
               r.id AS fitted_in,
               e.algorithm_id, e.dataset_id, e.id AS experiment_id, f.split_id, f.inputs_id,
               {_LAST_STEP} AS last_step_time
        FROM mlexp_experiment e CROSS JOIN mlexp_fold f
             LEFT JOIN mlexp_run r ON r.key_id = f.run_key_id
        WHERE f.experiment_id = e.id""",
    "designs": """
        SELECT id AS design_id, kind, n_splits, n_repeats, n_rows, n_train, n_test, grouped
        FROM mlexp_design""",
    "kept": f"""
        SELECT e.algorithm, e.dataset, f.repeat, f.fold, m.name, CAST(v.value AS {{json}}) AS value,
               {_FACTORS.format("e")}, e.seed,
               e.algorithm_id, e.dataset_id, e.id AS experiment_id, v.split_id, v.inputs_id
        FROM mlexp_kept v CROSS JOIN mlexp_experiment e CROSS JOIN mlexp_metric m
             CROSS JOIN mlexp_fold f
        WHERE v.experiment_id = e.id AND m.id = v.metric_id AND f.experiment_id = v.experiment_id
              AND f.split_id = v.split_id AND f.inputs_id = v.inputs_id""",
    "failures": f"""
        SELECT f.run_id, e.algorithm, e.dataset, f.repeat, f.fold, f.cause, f.message,
               {_FACTORS.format("e")}, e.algorithm_id, e.dataset_id, f.experiment_id
        FROM mlexp_failure f LEFT JOIN mlexp_experiment e ON e.id = f.experiment_id""",
    "packages": "SELECT run_id, name, version FROM mlexp_package",
}

# PostgreSQL has variance and stddev, but no median.
_MEDIAN = (
    """CREATE OR REPLACE FUNCTION mlexp_median(float8[]) RETURNS float8 LANGUAGE sql IMMUTABLE
       AS 'SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY x) FROM unnest($1) x'""",
    """CREATE AGGREGATE median(float8)
       (SFUNC = array_append, STYPE = float8[], FINALFUNC = mlexp_median)""",
)


def create_views(connection: Connection) -> None:
    json = "text" if connection.dialect.name == "sqlite" else "jsonb"
    for name, definition in VIEWS.items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {definition.format(json=json)}")
    if json == "jsonb" and not connection.scalar(text("SELECT to_regprocedure('median(float8)')")):
        for statement in _MEDIAN:
            connection.exec_driver_sql(statement)


def drop_views(connection: Connection) -> None:
    for name in VIEWS:
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
