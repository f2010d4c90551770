"""scikit-learn estimators. Each is a thin shell around the Model that it holds as `model_`."""

from discrim.estimators.adaptive import AutoDiscriminant, FlexibleDiscriminant
from discrim.estimators.gaussian import (
    LinearDiscriminant,
    MinimumDistanceClassifier,
    NaiveBayes,
    QuadraticDiscriminant,
    RegularizedDiscriminant,
)
from discrim.estimators.machines import LeastSquaresClassifier, Perceptron
from discrim.estimators.mixture import MixtureDiscriminant

__all__ = [
    "AutoDiscriminant",
    "FlexibleDiscriminant",
    "LeastSquaresClassifier",
    "LinearDiscriminant",
    "MinimumDistanceClassifier",
    "MixtureDiscriminant",
    "NaiveBayes",
    "Perceptron",
    "QuadraticDiscriminant",
    "RegularizedDiscriminant",
]
