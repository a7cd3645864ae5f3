"""The model that the team ships. Pull requests change this file."""

from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler


def make_model(degree=2):
    encoder = make_column_transformer((OneHotEncoder(), ["purpose"]), remainder=StandardScaler())
    interactions = PolynomialFeatures(degree, interaction_only=True)
    return make_pipeline(encoder, interactions, LogisticRegression())
