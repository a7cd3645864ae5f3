"""A vote of five beats its members, provided that they err independently."""

from scipy.stats import binom
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from pytest_mlexp import Dataset

from .problems import two_gaussians

DATASET = Dataset.from_function(two_gaussians, name="slope", n_samples=5000, n_features=5)
# Each member sees a feature of its own, and the features are independent within a class.
MEMBERS = {
    f"member {i}": make_pipeline(make_column_transformer(("passthrough", [i])), GaussianNB())
    for i in range(5)
}
ALGORITHMS = {**MEMBERS, "vote": VotingClassifier(list(MEMBERS.items()))}


def test_a_vote_beats_each_of_its_members(mlexp):
    results = mlexp.evaluate(ALGORITHMS, DATASET, cv=10, metrics=["error_rate"])

    assert results["vote"].beats(results[list(MEMBERS)])


def test_a_vote_errs_as_often_as_three_of_five_independent_members(mlexp):
    results = mlexp.evaluate(ALGORITHMS, DATASET, cv=10, metrics=["error_rate"])
    member_error = results[list(MEMBERS)].table().mean(axis=None)
    majority_wrong = binom.sf(2, 5, member_error)

    # A member errs on 19% of the rows and the majority on 5%. The margin is a fifth of that gap.
    assert results["vote"].equivalent_to(majority_wrong, margin=0.028)
