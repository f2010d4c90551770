"""`save` and `load`."""

from pathlib import Path
from typing import Any

from discrim.errors import DataError
from discrim.io.atomic import PathLike, replacing
from discrim.model.archive import read_archive, write_archive
from discrim.model.model import Model, as_model


def save(model: Any, path: PathLike) -> None:
    """Write a model to one file, whole or not at all.

    The file holds statistics and no training rows, but the mean of a tiny class reveals its rows.

    Parameters
    ----------
    model : Model or fitted estimator
        What to save.
    path : str or path-like
        The file, by convention with the extension .npz.

    Examples
    --------
    >>> discrim.save(discrim.fit(X, y, "lda"), "iris.npz")
    """
    with replacing(path) as temporary, temporary.open("wb") as file:
        for value in write_archive(as_model(model), file):
            if callable(value):
                raise DataError(
                    "A model whose metric is a function cannot be saved. Use a named one."
                )
            raise DataError(
                f"Labels of type {type(value).__name__} cannot be saved. Fit with texts or numbers."
            )


def load(path: PathLike) -> Model:
    """Read a model that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path-like
        The file. Nothing in it is executed, and every array is checked.

    Returns
    -------
    Model
        It predicts bit for bit as it did on the same machine.

    Examples
    --------
    >>> discrim.save(discrim.fit(X, y, "qda"), "iris.npz")
    >>> discrim.load("iris.npz").method
    'qda'
    """
    with Path(path).open("rb") as file:
        return read_archive(file, Model, path)
