import json

from pytest_mlexp import Lab

STUDY = """
    import pytest
    from sklearn.naive_bayes import GaussianNB
    from sklearn.tree import DecisionTreeClassifier
    from pytest_mlexp import Dataset

    IRIS = Dataset.from_sklearn("iris")

    @pytest.fixture(scope="module")
    def rival(mlexp):
        return mlexp.evaluate({"nb": GaussianNB()}, IRIS, cv=5)

    @pytest.mark.parametrize("data", ["iris"])
    @pytest.mark.parametrize("k", [1, 2, 3])
    def test_depth(mlexp, rival, data, k):
        results = mlexp.evaluate({"tree": DecisionTreeClassifier(max_depth=k)}, IRIS, cv=5)
        assert set(results.where(k=k).frame().k) == {k}
        assert results.no_regression(0.1)
        assert (results - rival).no_regression(0.1)

    def test_plain(mlexp):
        mlexp.evaluate({"deep": DecisionTreeClassifier(max_depth=3)}, IRIS, cv=5)
"""


def test_parameters_are_columns_but_in_no_key_of_a_fold_or_a_baseline(project):
    project.write("test_study.py", STUDY)
    project.write("pytest.ini", "[pytest]\nmlexp_store_targets = true\n")

    run = project.run("--mlexp-update-baseline")

    assert run.code == 0, run.output
    assert run.counts == (20, 0)  # "deep" is the tree with k = 3
    means = project.query("select algorithm, factors from means order by series_id")
    trees = [("tree", f'{{"k": {k}}}') for k in (1, 2, 3)]
    assert means == [("nb", "{}"), *trees, ("deep", "{}")]
    [baseline] = project.path.rglob("*.jsonl")
    entries = [json.loads(line) for line in baseline.read_text().splitlines()[1:]]
    assert [entry["factors"] for entry in entries] == [{}] * 6
    with Lab(project.database) as lab:
        trees = lab.results()["tree"]
        assert list(trees.table().index) == [("iris", 1), ("iris", 2), ("iris", 3)]
        assert list(trees.effect("k")["mean"]) == list(trees.table()["tree"])
        assert trees.improves("k")
        assert trees.where(k=1).mean("f1_macro") < 0.6
