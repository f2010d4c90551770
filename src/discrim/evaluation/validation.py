"""Leave-one-out and k-fold cross-validation."""

from typing import Any

from discrim.data.dataset import labeled_rows
from discrim.errors import DataError, warn
from discrim.evaluation.held_out import CrossValidator
from discrim.evaluation.result import Evaluation
from discrim.fitting.request import FitRequest, method_and_labels
from discrim.registry import integer

#: The most rows that leave-one-out fits anew, one by one.
MAX_REFITS = 20_000


def leave_one_out(
    X: Any,
    y: Any = None,
    method: str = "auto",
    *,
    groups: Any = None,
    priors: Any = None,
    costs: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> Evaluation:
    """Predict each row from a fit to all the others, under the priors of the whole data.

    Unshrunk lda and qda, minimum distance, isotropic, diagonal, naive Bayes and least squares have
    a closed form. Other methods, and rows whose removal calls for a remedy, are fitted anew, up to
    20,000 times. Copies of a row are left out with it, unless they are few enough to be chance
    ties.

    Parameters
    ----------
    X, y, method
        As for `fit`, with the rows in memory.
    groups : array-like of shape (n_samples,), optional
        Labels of rows that are not independent. Each group is left out whole. The default is the
        groups of a `Table` or `Areas`.
    priors, costs, sample_weight
        As for `fit`. A row is left out with all its weight.
    **options
        As for `fit`.

    Returns
    -------
    Evaluation
        Each row's held-out prediction.

    Examples
    --------
    >>> discrim.leave_one_out(X, y, "lda").misclassified
    array([ 70,  83, 133])
    """
    y, method = method_and_labels(y, method)
    rows = labeled_rows(X, y, sample_weight, groups)
    request = FitRequest.of(rows, method, priors, options, costs)
    result = CrossValidator(request).leave_one_out(MAX_REFITS)
    if result is None:
        raise DataError(
            f"Leave-one-out of {request.settings} has no closed form for these rows, and would "
            f"take more than {MAX_REFITS:,} fits. Use cross_validate."
        )
    warn([*request.notes, *result.notes])
    return result


def cross_validate(
    X: Any,
    y: Any = None,
    method: str = "auto",
    *,
    folds: int = 5,
    groups: Any = None,
    seed: int = 0,
    priors: Any = None,
    costs: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> Evaluation:
    """Predict each fold of the rows from a fit to the others, tuning and selection included.

    Parameters
    ----------
    X, y, method
        As for `fit`, with the rows in memory.
    folds : int, default 5
        Each class is shuffled and dealt evenly among this many. Copies of a row share a fold.
    groups : array-like of shape (n_samples,), optional
        Labels of rows that are not independent. A group stays in one fold.
    seed : int, default 0
        Seeds the folds, and the method if it takes a seed.
    priors, costs, sample_weight
        As for `fit`.
    **options
        As for `fit`.

    Returns
    -------
    Evaluation
        Each row's held-out prediction.

    Examples
    --------
    >>> discrim.cross_validate(X, y, "lda").accuracy
    0.98
    """
    check_folds(folds, seed)
    y, method = method_and_labels(y, method)
    rows = labeled_rows(X, y, sample_weight, groups)
    request = FitRequest.of(rows, method, priors, options, costs)
    result = CrossValidator(request.seeded(seed)).k_fold(folds, seed)
    warn([*request.notes, *result.notes])
    return result


def check_folds(folds: Any, seed: Any) -> None:
    """Refuse a number of folds, or a seed, that cannot be used."""
    integer(2).checked("folds", folds)
    integer(0).checked("seed", seed)
