"""What is known of each formula that a metric can compute: its range, and how it is built.

A metric's identity is a formula's name, after "neg_" if its sign is reversed. Options, or code of
the user's own, add a digest after "#". Examples: "accuracy", "neg_log_loss", "fbeta#3f9c01d2".
"""

from enum import Enum, auto
from functools import lru_cache
from math import inf
from typing import NamedTuple

AVERAGES = ("macro", "micro", "weighted", "samples")
OWN = "own:"  # before the name of a function that is none of the formulas here
OWN_TIMER = f"{OWN}timer:"  # before one that measures time
TIME_METRICS = ("fit_time", "fit_cpu_time", "last_step_time", "predict_time")  # of every fold
# By name, each with its percentage.
LATENCIES = {f"latency_p{percent}": percent for percent in (50, 90, 95, 99)}
RECALLS_AT_PRECISION = {f"recall_at_precision_{percent}": percent for percent in range(1, 101)}


class Form(Enum):
    """How a score is built from its rows, which decides whether a few rows can define it."""

    MEAN = auto()  # of a score for each row
    COUNTS = auto()  # from the confusion matrix, so it needs rows of the classes
    RANKING = auto()  # of the rows by a model's scores, which differ in scale between folds
    RESIDUALS = auto()  # from all of the residuals at once, as a root or a median is
    SIZE = auto()  # of the model, whatever the rows
    TIME = auto()
    UNKNOWN = auto()


class Traits(NamedTuple):
    """How a formula is built, the range of its values, and whether lower is better."""

    form: Form = Form.UNKNOWN
    low: float = -inf
    high: float = inf
    is_loss: bool = False

    @property
    def is_rate(self) -> bool:
        """Whether it is a share of some rows, or varies as one does."""
        return self.high - self.low < inf

    @property
    def is_cost(self) -> bool:
        """Whether it measures the model's size or speed, and not its predictions."""
        return self.form in (Form.SIZE, Form.TIME)


def _each(names: str, traits: Traits) -> dict[str, Traits]:
    return dict.fromkeys(names.split(), traits)


_SHARE = Traits(Form.MEAN, 0, 1)
_BY_CLASS = "precision recall f1 fbeta jaccard"
FORMULAS = {
    **_each("accuracy top_k_accuracy", _SHARE),
    **_each("error_rate hamming_loss", Traits(Form.MEAN, 0, 1, is_loss=True)),
    **_each(f"{_BY_CLASS} balanced_accuracy", Traits(Form.COUNTS, 0, 1)),
    **{
        f"{name}_{average}": _SHARE if average == "samples" else Traits(Form.COUNTS, 0, 1)
        for name in _BY_CLASS.split()
        for average in AVERAGES
    },
    **_each("matthews_corrcoef cohen_kappa", Traits(Form.COUNTS, -1, 1)),
    "positive_likelihood_ratio": Traits(Form.COUNTS, 0),
    "negative_likelihood_ratio": Traits(Form.COUNTS, 0, is_loss=True),
    **_each(
        "roc_auc roc_auc_ovo roc_auc_ovr roc_auc_ovo_weighted roc_auc_ovr_weighted "
        "average_precision",
        Traits(Form.RANKING, 0, 1),
    ),
    **_each(
        "log_loss brier_score hinge_loss label_ranking_loss coverage_error mean_absolute_error "
        "mean_absolute_percentage_error mean_squared_error mean_squared_log_error "
        "mean_pinball_loss mean_gamma_deviance mean_poisson_deviance mean_tweedie_deviance",
        Traits(Form.MEAN, 0, is_loss=True),
    ),
    **_each(
        "root_mean_squared_error root_mean_squared_log_error median_absolute_error max_error",
        Traits(Form.RESIDUALS, 0, is_loss=True),
    ),
    **_each(
        "r2 explained_variance d2_absolute_error_score d2_pinball_score d2_tweedie_score",
        Traits(Form.RESIDUALS, high=1),
    ),
    **_each("d2_brier_score d2_log_loss_score", Traits(high=1)),
    **_each(
        "completeness_score homogeneity_score v_measure_score fowlkes_mallows_score rand_score "
        "normalized_mutual_info_score",
        Traits(low=0, high=1),
    ),
    **_each("adjusted_rand_score adjusted_mutual_info_score", Traits(high=1)),
    "mutual_info_score": Traits(low=0),
    "calibration_error": Traits(low=0, high=1, is_loss=True),
    **dict.fromkeys(RECALLS_AT_PRECISION, Traits(Form.RANKING, 0, 1)),
    "model_size": Traits(Form.SIZE, 0, is_loss=True),
    **dict.fromkeys([*TIME_METRICS, *LATENCIES], Traits(Form.TIME, 0, is_loss=True)),
}


def formula_of(identity: str) -> str:
    return identity.removeprefix("neg_").partition("#")[0]


@lru_cache(maxsize=256)
def traits_of(identity: str) -> Traits:
    """Return the traits of a metric, with the range of the values that it reports."""
    # Whatever a scorer negates is a loss, and so is taken never to be negative.
    if identity.startswith(OWN_TIMER):
        return Traits(Form.TIME)
    negated = identity.startswith("neg_")
    traits = FORMULAS.get(formula_of(identity), Traits(low=0 if negated else -inf))
    return traits._replace(low=-traits.high, high=0.0 - traits.low) if negated else traits
