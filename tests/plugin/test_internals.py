"""Each of these fails if pytest changes a private part that the plugin relies on."""

from types import SimpleNamespace

import pytest

from pytest_mlexp.plugin import internals


def test_every_option_is_listed_with_its_number_of_values(pytestconfig):
    actions = internals.option_actions(pytestconfig)
    nargs = {flag: action.nargs for action in actions for flag in action.option_strings}

    assert (nargs["-k"], nargs["--mlexp"], nargs["--cache-show"]) == (None, 0, "?")


def test_a_hooks_flags_are_told_from_the_others(pytestconfig):
    def pytest_addoption(parser):
        parser.getgroup("general").addoption("-D", "--depth")
        parser.addini("depth", "how deep")

    hook = SimpleNamespace(function=pytest_addoption, argnames=["parser"])

    others = internals.declared_flags(pytestconfig, [])
    assert internals.declared_flags(pytestconfig, [hook]) - others == {"-D", "--depth"}
    assert "--mlexp" not in others


def test_secrets_are_masked_in_a_tracebacks_arguments_locals_and_message():
    def connect(password):
        api_key = password[::-1]
        raise ValueError(f"refused token={api_key}")

    with pytest.raises(ValueError, match="refused") as caught:
        connect("-".join(["open", "sesame"]))
    traceback = caught.getrepr(funcargs=True, showlocals=True)
    report = pytest.TestReport("test", ("test", 0, "test"), {}, "failed", traceback, "call")
    assert "open-sesame" in report.longreprtext

    internals.mask_report(report)

    assert "open-sesame" not in report.longreprtext
    assert "emases-nepo" not in report.longreprtext
    assert "api_key = password[::-1]" in report.longreprtext
