from pytest_mlexp._compat.environ import environment_version


def test_the_version_follows_every_variable_but_the_current_test(monkeypatch):
    before = environment_version()

    monkeypatch.setenv("PYTEST_CURRENT_TEST", "another")
    assert environment_version() == before
    monkeypatch.setenv("STUDY_REGION", "north")
    assert environment_version() != before
