"""The table of methods, and the checks on their options."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from discrim.engine.sums import Scatter
from discrim.inputs.errors import DataError
from discrim.methods import gaussian
from discrim.methods.least_squares import exact, least_squares
from discrim.methods.perceptron import perceptron
from discrim.methods.task import Task
from discrim.model.model import Model
from discrim.model.priors import kind_of_priors
from discrim.model.settings import Settings
from discrim.model.templates import METRICS


@dataclass(frozen=True)
class Method:
    """How to fit a method, how much scatter that takes, and which options apply."""

    #: None for `auto`, which always resolves to another method.
    build: Callable[[Task], Model] | None
    scatter: Scatter
    options: tuple[str, ...]
    needs_rows: bool = False


_BAYES = ("priors", "unbiased")
_TRAINING = ("rate", "bias_rate", "max_epochs", "standardize", "seed")

METHODS = {
    "auto": Method(None, "per-class", (*_BAYES, "seed")),
    "minimum-distance": Method(gaussian.minimum_distance, "diagonal", ("metric", "unbiased")),
    "isotropic": Method(gaussian.isotropic, "diagonal", _BAYES),
    "diagonal": Method(gaussian.diagonal, "diagonal", _BAYES),
    "shrunken-centroids": Method(gaussian.shrunken_centroids, "diagonal", (*_BAYES, "threshold")),
    "naive-bayes": Method(gaussian.naive_bayes, "diagonal", _BAYES),
    "lda": Method(gaussian.lda, "pooled", (*_BAYES, "shrinkage", "rank")),
    "qda": Method(gaussian.qda, "per-class", (*_BAYES, "shrinkage")),
    "rda": Method(gaussian.rda, "per-class", (*_BAYES, "pooling", "shrinkage", "seed")),
    "least-squares": Method(least_squares, "pooled", ("ridge",)),
    "exact": Method(exact, "diagonal", (), needs_rows=True),
    "perceptron": Method(perceptron, "diagonal", _TRAINING, needs_rows=True),
}


def scatter_for(settings: Settings) -> Scatter:
    """The least scatter that serves these settings."""
    if settings.metric == "mahalanobis" or settings.pooling == 1:
        return "pooled"
    return METHODS[settings.method].scatter


def needs_tuning(settings: Settings) -> bool:
    """Whether something is left for cross-validation to choose."""
    untold = settings.pooling is None or settings.shrinkage is None
    return settings.method == "auto" or (settings.method == "rda" and untold)


def _real(low: float, high: float = math.inf) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Real) and low <= float(value) <= min(high, 1e300)


def _whole(low: int) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Integral) and int(value) >= low


def _flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _among(words: tuple[str, ...], otherwise: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: value in words if isinstance(value, str) else otherwise(value)


#: For each option: its test, what the test asks in words, and the type that is kept.
_OPTIONS: dict[str, tuple[Callable[[Any], bool], str, Callable[[Any], Any]]] = {
    "unbiased": (_flag, "True or False", bool),
    "standardize": (_flag, "True or False", bool),
    "metric": (_among(METRICS, callable), f"{', '.join(METRICS)} or a function", lambda f: f),
    "shrinkage": (_among(("auto",), _real(0, 1)), 'from 0 to 1, or "auto"', float),
    "pooling": (_real(0, 1), "from 0 to 1", float),
    "threshold": (_real(0), "a number from 0", float),
    "ridge": (_real(0), "a number from 0", float),
    "rate": (_real(1e-300), "a positive number", float),
    "bias_rate": (_real(0), "a number from 0", float),
    "rank": (_whole(1), "a whole number from 1", int),
    "max_epochs": (_whole(1), "a whole number from 1", int),
    "seed": (_whole(0), "a whole number from 0", int),
}


def as_settings(method: Any, priors: Any = None, **options: Any) -> Settings:
    """Check a method's name and options. An option that is None counts as not given."""
    if not isinstance(method, str) or method not in METHODS:
        raise DataError(f"There is no method {method!r}. The methods are {', '.join(METHODS)}.")
    kind = kind_of_priors(priors)
    if method == "minimum-distance" and kind != "given":
        kind = "equal"
    elif priors is not None:
        _check_applies("priors", method)
    given = {
        name: value for name, value in options.items() if value is not None or name not in _OPTIONS
    }
    if method == "minimum-distance":
        given = {"metric": "euclidean"} | given
    return Settings(method, kind, **{name: _checked(name, v, method) for name, v in given.items()})


def _checked(name: str, value: Any, method: str) -> Any:
    _check_applies(name, method)
    test, words, kept = _OPTIONS[name]
    if not test(value):
        raise DataError(f"{name} must be {words}, not {value!r}.")
    return value if isinstance(value, str) else kept(value)


def _check_applies(option: str, method: str) -> None:
    if option in METHODS[method].options:
        return
    if takers := [name for name, entry in METHODS.items() if option in entry.options]:
        raise DataError(f"{option} does not apply to {method}. It is for {', '.join(takers)}.")
    own = ", ".join(METHODS[method].options) or "none"
    raise DataError(f"There is no option {option!r}. The options of {method} are: {own}.")
