"""The documented views. They stay as they are when the tables beneath them change."""

from sqlalchemy import Connection

from pytest_mlexp.records import CHARACTERISTICS

# The prefix keeps `where metric = 'accuracy'` from mixing training scores with test scores.
_METRIC = "CASE {0}.part WHEN 'train' THEN 'train_' || {0}.{1} ELSE {0}.{1} END AS metric"
# A pooled score belongs to a whole repeat.
_FOLD = "CASE WHEN s.pooled = 0 THEN v.fold END AS fold"
_VALUE = "v.value, CASE WHEN v.value IS NULL THEN 1 ELSE 0 END AS undefined"
_IDENTITY = "(SELECT m.identity FROM mlexp_metric m WHERE m.id = s.metric_id) AS metric_identity"
_FACTORS = "CAST({}.factors AS {{json}}) AS factors"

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
               s.pooled, {_IDENTITY}
        FROM mlexp_series s CROSS JOIN mlexp_experiment e CROSS JOIN mlexp_used_score v
        WHERE e.id = s.experiment_id AND v.series_id = s.id""",
    "means": f"""
        SELECT s.run_id, s.algorithm, s.dataset, {_METRIC.format("s", "metric")}, s.mean, s.folds,
               s.undefined, {_FACTORS.format("s")}, s.greater_is_better,
               e.algorithm_id, e.dataset_id, s.experiment_id, s.id AS series_id,
               s.pooled, {_IDENTITY}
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
    "algorithms": """
        SELECT a.id AS algorithm_id, a.name, a.estimator, k.key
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
               e.algorithm_id, e.dataset_id, e.id AS experiment_id, f.split_id, f.inputs_id
        FROM mlexp_experiment e CROSS JOIN mlexp_fold f
             LEFT JOIN mlexp_run r ON r.key_id = f.run_key_id
        WHERE f.experiment_id = e.id""",
    "failures": f"""
        SELECT f.run_id, e.algorithm, e.dataset, f.repeat, f.fold, f.cause, f.message,
               {_FACTORS.format("e")}, e.algorithm_id, e.dataset_id, f.experiment_id
        FROM mlexp_failure f LEFT JOIN mlexp_experiment e ON e.id = f.experiment_id""",
    "packages": "SELECT run_id, name, version FROM mlexp_package",
}


def create_views(connection: Connection) -> None:
    json = "text" if connection.dialect.name == "sqlite" else "jsonb"
    for name, definition in VIEWS.items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {definition.format(json=json)}")


def drop_views(connection: Connection) -> None:
    for name in VIEWS:
        connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
