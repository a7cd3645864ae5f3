import pytest
from sklearn.base import BaseEstimator

from pytest_mlexp.fingerprint import describe_changes, fingerprint
from pytest_mlexp.secrecy import redact, scrub


class Remote(BaseEstimator):
    def __init__(self, **settings):
        vars(self).update(settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key": "hunter2"},
        {"password": "hunter2"},
        {"inner": Remote(token="hunter2")},
        {"url": "postgresql://me:hunter2@db/x"},
        {"url": "https://db/x?token=hunter2"},
        {"options": {"client_secret": "hunter2"}},
        {"header": "Bearer hunter2-from-the-environment"},
        {"steps": [("a", Remote(), "hunter2-from-the-environment")]},
    ],
)
def test_ingredients_hold_no_secrets(settings, monkeypatch):
    monkeypatch.setenv("SERVICE", "hunter2-from-the-environment")
    assert "hunter2" not in str(fingerprint(Remote(**settings)))


def test_a_hidden_parameter_still_counts():
    old, new = fingerprint(Remote(token="a")), fingerprint(Remote(token="b"))
    assert old.key != new.key
    assert describe_changes(old.ingredients, new.ingredients) == ["token"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("token_pattern", r"\w+"), ("max_tokens", "5"), ("api_key", "None"), ("url", "https://a/b")],
)
def test_ordinary_parameters_stay_readable(name, text):
    assert redact(name, text) == text


def test_free_text_loses_its_secrets_and_keeps_its_paths(monkeypatch):
    monkeypatch.setenv("SERVICE", "a-private-value")
    monkeypatch.setenv("DATA", "/srv/datasets")
    text = "/srv/datasets/a.csv: a-private-value at postgresql://me:p@ss@db/x?password=abc&x=1"
    assert scrub(text) == (
        "/srv/datasets/a.csv: ${SERVICE} at postgresql://me:***@db/x?password=***&x=1"
    )


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("code:features.py:_clip", "features.py (_clip)"),
        ("code:test_a.py:test_b.<locals>.Model.fit", "test_a.py (Model.fit)"),
        ("parameter:max_depth", "max_depth (3 -> 5)"),
        ("package:scikit-learn", "scikit-learn (3 -> 5)"),
        ("data", "the data"),
        ("seed", "the seed (3 -> 5)"),
        ("file:weights.json", "the file weights.json"),
        ("env:THRESHOLD", "the variable THRESHOLD"),
    ],
)
def test_each_kind_of_change_has_a_phrase(name, phrase):
    assert describe_changes({name: "3", "code:a.py:b": ""}, {name: "5", "code:a.py:b": ""}) == [
        phrase
    ]


def test_many_changes_are_grouped_and_cut_short():
    names = [f"code:m{file}.py:f{function}" for file in range(9) for function in range(9)]
    phrases = describe_changes(dict.fromkeys(names, "a"), dict.fromkeys(names, "b"))
    assert phrases == [*(f"m{file}.py (f0, f1, 7 more)" for file in range(5)), "4 more"]
