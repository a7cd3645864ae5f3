"""Each of these fails when a library changes a private part that fingerprints rely on."""

import ast
import dis
import functools
import os
import pickle

import pandas as pd
import pytest
import sklearn
from joblib.parallel import BatchedCalls
from sklearn.preprocessing import StandardScaler

from pytest_mlexp._compat import introspection, spies


@pytest.mark.parametrize("maxsize", [None, 8])
def test_a_caches_entries_can_be_listed(maxsize):
    join = functools.lru_cache(maxsize)(lambda a, b: a + b)
    join("a", "b"), join("c", "d")

    assert introspection.cache_entries(join) == [("a", "b"), "ab", ("c", "d"), "cd"]


def test_changed_pandas_options_can_be_listed():
    with pd.option_context("display.max_rows", 7, "compute.use_numexpr", False):
        assert introspection.changed_pandas_options(display=True)["display.max_rows"] == 7
        assert introspection.changed_pandas_options(display=False) == {"compute.use_numexpr": False}


def test_assertions_can_be_rewritten_as_pytest_does():
    tree = ast.parse(source := b"assert answer == 42")
    introspection.rewrite_asserts(tree, source, "test_answer.py")

    assert introspection.REWRITE_MARK in compile(tree, "test_answer.py", "exec").co_names


def test_the_exception_table_can_be_read():
    bytecode = dis.Bytecode("try:\n    risky()\nexcept OSError:\n    pass")
    operations = {each.offset: each.opname for each in bytecode}
    first = introspection.exception_table(bytecode)[0]

    assert first.start < first.end
    assert operations[first.target] == "PUSH_EXC_INFO"


def test_an_estimators_settings_are_where_they_are_sought():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_output(transform="pandas").set_fit_request(sample_weight=True)

    assert vars(scaler).keys() >= introspection.ESTIMATOR_SETTINGS.keys()
    assert type(scaler._metadata_request).__module__ == introspection.REQUESTS_MODULE


def run_and_mark(build, parts):
    return ["marked", *build(*parts)()]


def test_a_batch_of_joblibs_is_sent_with_its_runner_until_the_spies_are_removed():
    batch = BatchedCalls([(abs, (-3,), {})], ("sequential", 1))
    originals = os.stat, type(os.environ)

    spies.install(lambda: run_and_mark)
    try:
        sent = pickle.dumps(batch)
    finally:
        spies.remove()

    assert pickle.loads(sent)() == ["marked", 3]
    assert pickle.loads(pickle.dumps(batch))() == [3]
    assert (os.stat, type(os.environ)) == originals
