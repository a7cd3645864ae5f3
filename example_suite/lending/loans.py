"""Made-up loans, which stand in for a table that grows every week."""

import numpy as np
import pandas as pd

from pytest_mlexp import Dataset

WEEKLY = 2000
REGIONS = ["north", "east", "south", "west"]


def week(number):
    """One week's loans. Defaults follow debt, arrears and purpose, but not sex or region."""
    rng = np.random.default_rng(number)
    loans = pd.DataFrame(
        {
            "debt_ratio": rng.beta(2, 4, WEEKLY).round(3),
            "arrears": rng.poisson(0.6, WEEKLY),
            "years_employed": rng.integers(0, 30, WEEKLY),
            "purpose": rng.choice(["car", "home", "business"], WEEKLY),
            "region": rng.choice(REGIONS, WEEKLY),
            "sex": rng.choice(["f", "m"], WEEKLY),
            "amount": 100 * rng.integers(10, 300, WEEKLY),
        }
    )
    is_business = loans["purpose"] == "business"
    risk = 5 * loans["debt_ratio"] + 0.9 * loans["arrears"] - 0.04 * loans["years_employed"]
    risk += 4 * is_business * loans["debt_ratio"]
    return loans.assign(default=(risk + rng.logistic(size=WEEKLY) > 3.5).astype(int))


def table(weeks):
    return pd.concat(map(week, weeks), ignore_index=True)


def dataset(weeks, name):
    """The loans of some weeks. Region, sex and amount travel with them, and reach no learner."""
    loans, side = table(weeks), ["region", "sex", "amount"]
    features = loans.drop(columns=[*side, "default"])
    return Dataset(features, loans["default"], meta=loans[side], name=name)
