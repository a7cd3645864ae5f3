"""Small records, with keys that can be read."""

from pytest_mlexp.records import (
    AlgorithmRecord,
    Claim,
    ClaimRow,
    DatasetRecord,
    Design,
    ExperimentRecord,
    Failure,
    Fold,
    MetricSpec,
    Run,
    Split,
    Use,
)

ACCURACY = MetricSpec(key="accuracy-key", name="accuracy", identity="accuracy")


def run(key="first", **changes):
    fields = {
        "seed": 0,
        "git_commit": "c0ffee" * 6,
        "git_dirty": False,
        "python": "3.12.0",
        "machine": "Linux x86_64",
        "packages": {"numpy": "2.0.0"},
        "arguments": ("test_models.py",),
    }
    return Run(key=key, **fields | changes)


def algorithm(name="tree", **parameters):
    return AlgorithmRecord(
        key=f"{name}-key", name=name, estimator="a.Tree", parameters=parameters, ingredients={}
    )


def dataset(name="iris", **characteristics):
    return DatasetRecord(
        key=f"{name}-key", name=name, task="classification", characteristics=characteristics
    )


def experiment(key="e", algorithm="tree", dataset="iris", **changes):
    fields = {
        "algorithm_key": f"{algorithm}-key",
        "dataset_key": f"{dataset}-key",
        "factors": {},
        "seed": 0,
        "ingredients": {"data": "1"},
    }
    return ExperimentRecord(key=key, algorithm=algorithm, dataset=dataset, **fields | changes)


def split(number):
    return Split(f"split-{number}", f"indices-{number}", *divmod(number, 2), 50, 50)


def design(splits=2):
    return Design(
        key=f"design-{splits}", kind="kfold", splits=tuple(map(split, range(splits))), rows=100
    )


def fold(number=0, value=0.5, experiment="e", run="first", **changes):
    scores = {ACCURACY.key: value}
    return Fold(
        experiment,
        split(number),
        "",
        run,
        0.25,
        0.125,
        (1, 2, 3, 4),
        "",
        "predict",
        b"\0\1",
        scores,
    )._replace(**changes)


def use(values=(0.5, 0.75), **changes):
    fields = {
        "test": "test_models.py::test_a",
        "evaluation": "evaluation",
        "call": "evaluate",
        "experiment": experiment(),
        "origin": "origin",
        "design": design(len(values)),
        "metric": ACCURACY,
        "position": 0,
    }
    return Use(values=tuple(values), **fields | changes)


def claim(status="holds", estimate=0.25, **changes):
    row = ClaimRow(label="iris", a=0.75, b=0.5, difference=0.25, low=0.1, high=0.4, status=status)
    fields = {
        "test": "test_models.py::test_a",
        "claim": "tree beats stump (accuracy)",
        "low": 0.1,
        "high": 0.4,
        "p_value": 0.01,
        "method": "corrected resampled t",
        "metric": "accuracy",
        "greater_is_better": True,
        "arms": ("tree", "stump"),
        "rows": (row,),
        "headline": f"{status.upper()}: tree beats stump",
        "notes": ("a note",),
        "text": f"{status.upper()}: tree beats stump\n  a note",
        "marks": ("fragile",),
        "details": {"wins": [1, 0]},
    }
    return Claim(status=status, estimate=estimate, **fields | changes)


def one_of_each(run="first"):
    return [
        algorithm(max_depth=3, criterion="gini"),
        dataset(n_rows=100, missing_share=0.25),
        experiment(factors={"label_noise": 0.2}),
        ACCURACY,
        fold(0, 0.5, run=run),
        fold(1, 0.75, run=run),
        use(experiment=experiment(factors={"label_noise": 0.2})),
        Failure("e", split(2), "timeout", "too slow"),
        claim(),
    ]


def record(store, records, key="first", status="passed", **changes):
    """Record a whole run, and return its id."""
    run_id = store.start_run(run(key, **changes))
    store.add(records)
    store.finish_run(status)
    return run_id


def rows(store, sql, parameters=None):
    return store.query(sql, parameters)[1]
