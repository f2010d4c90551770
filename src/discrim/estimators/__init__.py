"""scikit-learn estimators. Each is a thin shell around the Model that it holds as `model_`."""

from discrim.estimators.gaussian import (
    AutoDiscriminant,
    LinearDiscriminant,
    MinimumDistanceClassifier,
    NaiveBayes,
    QuadraticDiscriminant,
    RegularizedDiscriminant,
)
from discrim.estimators.machines import LeastSquaresClassifier, Perceptron

__all__ = [
    "AutoDiscriminant",
    "LeastSquaresClassifier",
    "LinearDiscriminant",
    "MinimumDistanceClassifier",
    "NaiveBayes",
    "Perceptron",
    "QuadraticDiscriminant",
    "RegularizedDiscriminant",
]
