"""The registry of methods and options: the one source of their checks, defaults, flags and help.

Functions are named as "module:function" and imported on first use. So this module needs no NumPy,
and `discrim --help` is quick.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, TypeAlias

from discrim.errors import DataError

#: How much scatter to keep: each class's diagonal, the pooled matrix too, or each class's matrix.
Scatter: TypeAlias = Literal["diagonal", "pooled", "per-class"]

METRICS = ("euclidean", "mahalanobis", "manhattan", "chebyshev", "cosine")


class Values(NamedTuple):
    """The values that an option takes."""

    #: The type that the command line reads, and its placeholder in the help.
    type: type
    metavar: str
    #: Completes "The option must be ...".
    expected: str
    accepts: Callable[[Any], bool]

    def checked(self, name: str, value: Any) -> Any:
        """The value as a plain Python object, or a refusal that names the option."""
        if self.type is list:
            items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            value = [item.item() if hasattr(item, "dtype") else item for item in items]
        value = value.item() if hasattr(value, "dtype") and not value.shape else value
        if not self.accepts(value):
            raise DataError(f"{name} must be {self.expected}; got {value!r}.")
        is_float = isinstance(value, Real) and self.type not in (bool, int)
        return float(value) if is_float else value


def real(expected: str, low: float, high: float = 1e300) -> Values:
    """Numbers from `low` to `high`."""
    metavar = "0..1" if high == 1 else "NUMBER"
    return Values(
        float, metavar, expected, lambda v: isinstance(v, Real) and low <= float(v) <= high
    )


def integer(low: int, high: float = math.inf) -> Values:
    """Integers from `low` to `high`."""
    expected = {0: "a non-negative integer", 1: "a positive integer"}.get(
        low, f"an integer from {low}"
    )
    expected += f", up to {high:,}" if high < math.inf else ""
    return Values(
        int, "N", expected, lambda value: isinstance(value, Integral) and low <= int(value) <= high
    )


def one_of(*words: str, otherwise: Values | None = None) -> Values:
    """Some words, and optionally other values."""

    def accepts(value: Any) -> bool:
        if isinstance(value, str):
            return value in words
        return otherwise is not None and otherwise.accepts(value)

    expected = [*map(repr, words), *([otherwise.expected] if otherwise else [])]
    metavar = [*words, *([otherwise.metavar] if otherwise and otherwise.metavar else [])]
    return Values(str, "|".join(metavar), " or ".join(expected), accepts)


BOOLEAN = Values(bool, "", "True or False", lambda value: isinstance(value, bool))
_FRACTION = real("from 0 to 1", 0, 1)
_NON_NEGATIVE = real("a non-negative number", 0)
_SELECTION = Values(
    bool,
    "",
    "True, or a mapping of enter, remove and max_features",
    lambda value: isinstance(value, bool | Mapping),
)
_COLUMNS = Values(
    list,
    "COLUMNS",
    "a list of column names or positions",
    lambda value: isinstance(value, list) and all(type(item) in (str, int) for item in value),
)


class Option(NamedTuple):
    """A keyword of `fit`, and the flag of the same name."""

    values: Values
    help: str
    default: Any = None
    #: The flag that switches a Boolean option off, if it is not --no-NAME.
    negation: str | None = None


OPTIONS = {
    "metric": Option(
        one_of(*METRICS, otherwise=Values(str, "", "a function", callable)),
        "The distance to the class means.",
        default="euclidean",
    ),
    "shrinkage": Option(
        one_of("auto", otherwise=_FRACTION), "Shrink the covariance toward its diagonal.", 0.0
    ),
    "pooling": Option(_FRACTION, "The weight of the pooled covariance: 0 is qda, and 1 is lda."),
    "rank": Option(integer(1), "Decide on the first N canonical axes."),
    "components": Option(integer(1, 1000), "The Gaussians in each class. Tuned if not given."),
    "prior_size": Option(
        real("a positive number", 1e-6, 1e12),
        "The weight, in rows, of the pooled covariance in each component's. Tuned if not given.",
    ),
    "threshold": Option(_NON_NEGATIVE, "How many standard errors to shrink the means by.", 1.0),
    "ridge": Option(_NON_NEGATIVE, "The penalty on the squared coefficients.", 0.0),
    "rate": Option(real("a positive number", 1e-300), "The learning rate.", 1.0),
    "bias_rate": Option(_NON_NEGATIVE, "The intercept's rate, relative to that.", 1.0),
    "max_epochs": Option(integer(1), "The most passes over the rows."),
    "standardize": Option(BOOLEAN, "Standardize the features and shuffle the rows.", True),
    "unbiased": Option(BOOLEAN, "Divide by n - K and n_k - 1, not by n and n_k.", True, "biased"),
    "missing": Option(
        one_of("use", "drop", "error"),
        "What to do with rows that have missing cells. "
        "By default auto, mixture and flexible use them, and the commands otherwise drop them.",
    ),
    "missing_flags": Option(
        BOOLEAN, "Let the absence of a value be evidence of the class. Off for scenes.", True
    ),
    "categorical": Option(_COLUMNS, "Columns whose values are codes of categories."),
    "preprocess": Option(
        one_of("power", "snv"),
        "power makes each skewed column more Gaussian. snv standardizes each row, as for spectra.",
    ),
    "robust": Option(BOOLEAN, "Give outlying and mislabeled rows no weight.", False),
    "select": Option(_SELECTION, "Select features stepwise, by Wilks' lambda.", False),
    "calibrate": Option(BOOLEAN, "Calibrate the probabilities on held-out rows.", False),
    "seed": Option(integer(0), "The random seed.", 0),
}
#: The options that every method takes.
COMMON_OPTIONS = ("categorical", "preprocess", "missing", "missing_flags", "select", "calibrate")


class Step(NamedTuple):
    """A preprocessing step: a function from settings and a `TrainingSet` to another one."""

    function: str
    #: The option that switches it on.
    option: str
    #: Whether it can overfit the labels, so that even the folds of tuning must fit it anew.
    supervised: bool = False
    #: The scatter of the moments that it is fitted to.
    scatter: Scatter = "diagonal"


#: In the order in which they are applied.
STEPS = (
    Step("preprocessing.rescaling:rescale", "preprocess"),
    Step("preprocessing.robust:reweight", "robust"),
    Step("preprocessing.stepwise:select", "select", supervised=True, scatter="pooled"),
)


@dataclass(frozen=True)
class Method:
    """How a method is fitted, and what it can do."""

    description: str
    #: From a `Task` to a Model. None if tuning always resolves to another method.
    fit: str | None
    #: The least scatter that it needs.
    scatter: Scatter
    options: tuple[str, ...] = ()
    #: Chooses fixed settings by cross-validation.
    tune: str | None = None
    #: From a Model to its closed form of leave-one-out, or None.
    leave_one_out: str | None = None
    has_probabilities: bool = True
    #: Whether the model is a function of its moments, so that fits can be merged and updated.
    additive: bool = True
    #: Whether it needs all its rows in memory, without weights.
    needs_rows: bool = False
    #: Whether it can be fitted without some of its rows.
    can_hold_out: bool = True
    #: Whether its priors are equal by definition.
    equal_priors: bool = False
    #: Whether it gives the best answer that it can, and not the textbook's. Then it uses
    #: incomplete rows, and treats stray cells as missing.
    adaptive: bool = False
    #: Whether it estimates a density, which can be marginalized over missing cells.
    has_density: bool = True
    #: Whether all classes have one covariance, which is then what EM fits too.
    shares_covariance: bool = False
    #: From the options that were given, to the fields above that they change.
    variant: Callable[[Mapping[str, Any]], dict[str, Any]] = lambda options: {}

    @property
    def chooses_method(self) -> bool:
        """Whether tuning chooses among other methods, and not only among this one's options."""
        return self.fit is None


_BAYES = ("priors", "unbiased", "robust")
_UNSHRUNK = "evaluation.downdates:unshrunk"
_TUNE = "fitting.tuning:tune"


def _by_metric(options: Mapping[str, Any]) -> dict[str, Any]:
    if options["metric"] == "euclidean":
        return {}
    if options["metric"] == "mahalanobis":
        return {"fit": "methods.gaussian:lda", "scatter": "pooled", "leave_one_out": _UNSHRUNK}
    return {
        "fit": "methods.gaussian:nearest_template",
        "leave_one_out": "evaluation.downdates:templates",
        "has_probabilities": False,
        "has_density": False,
    }


def _by_regularization(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "scatter": "pooled" if options.get("pooling") == 1 else "per-class",
        "shares_covariance": options.get("pooling") == 1,
        "tune": None if "pooling" in options and "shrinkage" in options else _TUNE,
    }


METHODS = {
    "auto": Method(
        "the Gaussian rule that cross-validates best",
        fit=None,
        scatter="per-class",
        options=(*_BAYES, "seed"),
        tune=_TUNE,
        adaptive=True,
    ),
    "mixture": Method(
        "several Gaussians for each class",
        fit="methods.mixture:mixture",
        scatter="diagonal",
        options=("priors", "components", "prior_size", "shrinkage", "seed"),
        tune="fitting.mixture_tuning:tune",
        additive=False,
        adaptive=True,
    ),
    "flexible": Method(
        "least squares on a kernel basis, for boundaries of any shape",
        fit="methods.flexible.fit:flexible",
        scatter="diagonal",
        options=("priors", "seed"),
        # It tunes itself, on the folds of its task.
        tune="fitting.fixed:fit_fixed",
        additive=False,
        adaptive=True,
        has_density=False,
    ),
    "minimum-distance": Method(
        "the nearest class mean",
        fit="methods.gaussian:nearest_centroid",
        shares_covariance=True,
        scatter="diagonal",
        options=("metric", "unbiased", "robust"),
        leave_one_out="evaluation.downdates:isotropic",
        equal_priors=True,
        variant=_by_metric,
    ),
    "isotropic": Method(
        "spherical classes of one variance",
        fit="methods.gaussian:isotropic",
        shares_covariance=True,
        scatter="diagonal",
        options=_BAYES,
        leave_one_out="evaluation.downdates:isotropic",
    ),
    "diagonal": Method(
        "uncorrelated features, with the same variances in all classes",
        fit="methods.gaussian:diagonal",
        shares_covariance=True,
        scatter="diagonal",
        options=_BAYES,
        leave_one_out="evaluation.downdates:diagonal",
    ),
    "shrunken-centroids": Method(
        "class means shrunk toward the overall mean",
        fit="methods.gaussian:shrunken_centroids",
        shares_covariance=True,
        scatter="diagonal",
        options=(*_BAYES, "threshold"),
    ),
    "naive-bayes": Method(
        "uncorrelated features, with variances for each class",
        fit="methods.gaussian:naive_bayes",
        scatter="diagonal",
        options=_BAYES,
        leave_one_out="evaluation.downdates:naive_bayes",
    ),
    "lda": Method(
        "one covariance for all classes, so linear boundaries",
        fit="methods.gaussian:lda",
        shares_covariance=True,
        scatter="pooled",
        options=(*_BAYES, "shrinkage", "rank"),
        leave_one_out=_UNSHRUNK,
        variant=lambda options: {"leave_one_out": None} if "rank" in options else {},
    ),
    "qda": Method(
        "a covariance for each class, so quadratic boundaries",
        fit="methods.gaussian:qda",
        scatter="per-class",
        options=(*_BAYES, "shrinkage"),
        leave_one_out=_UNSHRUNK,
    ),
    "rda": Method(
        "each class's covariance blended with the pooled one",
        fit="methods.gaussian:rda",
        scatter="per-class",
        options=(*_BAYES, "pooling", "shrinkage", "seed"),
        leave_one_out=_UNSHRUNK,
        variant=_by_regularization,
    ),
    "least-squares": Method(
        "linear boundaries of least squared error",
        fit="methods.least_squares:least_squares",
        scatter="pooled",
        options=("ridge",),
        leave_one_out="evaluation.downdates:least_squares",
        has_probabilities=False,
        has_density=False,
    ),
    "exact": Method(
        "the hyperplane that fits d + 1 rows exactly",
        fit="methods.least_squares:exact",
        scatter="diagonal",
        has_probabilities=False,
        has_density=False,
        additive=False,
        needs_rows=True,
        can_hold_out=False,
    ),
    "perceptron": Method(
        "linear boundaries learned from mistakes",
        fit="methods.perceptron:perceptron",
        scatter="diagonal",
        options=("rate", "bias_rate", "max_epochs", "standardize", "seed"),
        has_probabilities=False,
        has_density=False,
        additive=False,
        needs_rows=True,
    ),
}


def methods_with(option: str) -> list[str]:
    """The names of the methods that take an option."""
    return [name for name, spec in METHODS.items() if option in (*spec.options, *COMMON_OPTIONS)]


@cache
def resolve(function: str) -> Any:
    """Import a function that the registry names."""
    return resolve_name(f"discrim.{function}")


def import_all() -> None:
    """Import every method and step, and so every kind of record that a model can hold."""
    resolve("preprocessing.missing:MissingFlags")
    for function in [spec.fit for spec in METHODS.values()] + [step.function for step in STEPS]:
        if function is not None:
            resolve(function)


def option_help(name: str) -> str:
    """What an option does, its default, and the methods that take it."""
    option, takers = OPTIONS[name], methods_with(name)
    default = f" Default: {option.default}." if option.default not in (None, False) else ""
    scope = f" For {', '.join(takers)}." if len(takers) <= len(METHODS) // 2 else ""
    return option.help + default + scope
