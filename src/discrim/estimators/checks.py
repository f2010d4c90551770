"""Input checks to scikit-learn's conventions, without its extra passes over large arrays."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_random_state, column_or_1d, validate_data

from discrim.data.frames import column_names
from discrim.data.labels import Labels, as_labels
from discrim.errors import DataError
from discrim.util.arrays import is_dask, on_device


def checked_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X, with its width and column names recorded or compared. The pass checks its values."""
    is_frame = hasattr(type(X), "columns")
    ready = isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.ndim == 2 and X.size > 0
    if not (ready or is_frame or on_device(X) or is_dask(X)):
        X = check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=estimator)
    known = getattr(estimator, "feature_names_in_", None)
    if known is None and not is_frame:
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    elif known is not None and is_frame and not reset and column_names(X) == known.tolist():
        return X
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def checked_labels(estimator: Any, y: Any) -> Labels | Any:
    """y as labels. scikit-learn takes fractional numbers for a regression's target."""
    if y is None:
        name = type(estimator).__name__
        raise DataError(f"{name} requires y to be passed, but the target y is None.")
    if is_dask(y):
        return y
    labels = as_labels(column_or_1d(y, warn=True) if getattr(y, "ndim", 1) == 2 else y)
    values = labels.values if labels.dictionary is None else labels.dictionary
    if values.dtype.kind == "f" and ((np.floor(values) < values) | np.isinf(values)).any():
        raise DataError(
            "Unknown label type: continuous. A classifier needs classes: use whole numbers or "
            "text, or discrim.fit, which takes any labels."
        )
    return labels


def seed_of(random_state: Any) -> int:
    """A seed from anything that scikit-learn takes as a random state."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
