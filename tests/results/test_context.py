from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.results.memory import two_arms


def test_a_claim_made_in_a_thread_reaches_the_running_test(in_a_test):
    a, b = two_arms(0.1)
    with in_a_test() as test, ThreadPoolExecutor(1) as pool:
        verdict = pool.submit(a.beats, b).result()

    assert test.verdicts == [verdict]
    assert verdict.record.test == test.node_id


def test_the_outer_test_runs_again_when_an_inner_one_ends(in_a_test):
    a, b = two_arms(0.1)
    with in_a_test() as outer:
        with pytest.raises(KeyError), in_a_test() as inner:
            raise KeyError
        verdict = a.beats(b)

    assert (outer.verdicts, inner.verdicts) == ([verdict], [])
