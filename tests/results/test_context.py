from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from pytest_mlexp import Results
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


def test_slices_of_one_dataset_are_paired_and_judged_apart():
    def as_slices(arm):
        table, sliced = arm.series[0].table, []
        for series, name in zip(arm.series, ["north", "south"], strict=True):
            experiment = replace(series.experiment, dataset="loans", dataset_key="loans")
            sliced.append(replace(series, experiment=experiment, origin="loans", slice=name))
            table.held[sliced[-1]] = table.held[series]
        return Results(sliced)

    a, b = map(as_slices, two_arms(0.1, -0.1))
    rows = a.no_worse_than(b, 0.01).record.rows

    assert {row.label: row.status for row in rows} == {
        "loans, north": "holds",
        "loans, south": "refuted",
    }
