"""`fit`: from any source of rows, or from moments, to a Model."""

from collections.abc import Iterable
from typing import Any

from discrim.data.dataset import labeled_rows
from discrim.errors import DataError, warn
from discrim.fitting.pipeline import fit_moments
from discrim.fitting.request import FitRequest, check_rank, method_and_labels
from discrim.model.model import Model
from discrim.moments import Moments
from discrim.registry import METHODS, OPTIONS, option_help
from discrim.settings import as_settings


def fit(
    X: Any,
    y: Any = None,
    method: str = "auto",
    *,
    priors: Any = None,
    costs: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    **options: Any,
) -> Model:
    """Fit a classifier.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        An array, a data frame, a sparse matrix, a PyTorch or CuPy array or a Dask collection. Or,
        without `y`: a `Table`, `Areas`, `Moments`, or an iterable of (X, y) batches.
    y : array-like of shape (n_samples,), optional
        One label for each row.
    method : str, default "auto"
        One of these:

        {methods}
    priors : sequence, mapping or "equal", optional
        In the order of the sorted classes, or by label. The default is the class proportions.
    costs : array-like of shape (n_classes, n_classes), optional
        ``costs[i][j]`` is paid for calling a row of class i class j, as in `Model.with_costs`.
    sample_weight : array-like of shape (n_samples,), optional
        Frequencies: a whole weight counts as that many copies of the row.
    groups : array-like of shape (n_samples,), optional
        Labels of rows that are not independent. Tuning and calibration hold each group out whole.
    **options
        An option that does not apply to the method is an error.

        {options}

    Returns
    -------
    Model
        The fitted classifier.

    Warns
    -----
    DataWarning
        For each remedy that the data needs. They stay in the model's `notes`.

    References
    ----------
    T. Hastie, R. Tibshirani and J. Friedman, *The Elements of Statistical Learning*, chapter 4.

    Examples
    --------
    >>> model = discrim.fit(X, y, "qda", shrinkage=0.1)
    >>> model.predict([[6.5, 3.0, 5.8, 2.2]]).tolist()
    ['virginica']
    """
    y, method = method_and_labels(y, method)
    if isinstance(X, Moments):
        if any(part is not None for part in (y, sample_weight, groups)):
            raise DataError("Moments hold no rows, so y, sample_weight and groups do not apply.")
        model = fit_moments(as_settings(method, priors, **options), X, priors)
        check_rank(model)
        model = model if costs is None else model.with_costs(costs)
    else:
        rows = labeled_rows(X, y, sample_weight, groups)
        request = FitRequest.of(rows, method, priors, options, costs)
        model = request.fit()
    warn(model.notes)
    return model


def _bullets(items: Iterable[tuple[str, str]]) -> str:
    return "\n        ".join(f"- ``{name}``: {text}" for name, text in items)


fit.__doc__ = (fit.__doc__ or "").format(
    methods=_bullets((name, spec.description) for name, spec in METHODS.items()),
    options=_bullets((name, option_help(name)) for name in OPTIONS),
)
