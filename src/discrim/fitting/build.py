"""A Model from moments and fixed settings."""

from typing import Any

from discrim.inputs.errors import DataError, quoted
from discrim.inputs.sources import Batch
from discrim.inputs.threads import blas_for
from discrim.methods.table import METHODS, needs_tuning, scatter_for
from discrim.methods.task import Task
from discrim.model.model import Model
from discrim.model.priors import as_priors
from discrim.model.settings import Settings
from discrim.moments import SCATTERS, Moments


def build(
    settings: Settings, moments: Moments, priors: Any = None, rows: Batch | None = None
) -> Model:
    """Fit without raising warnings: they are in the model's `notes`."""
    method = METHODS[settings.method]
    if method.build is None or needs_tuning(settings):
        raise DataError(
            f"{settings.method} tunes itself on held-out rows, and moments hold none. Name a "
            "method with fixed settings: lda, qda, or rda with both pooling and shrinkage."
        )
    check_two_classes(moments)
    if SCATTERS.index(moments.scatter) < SCATTERS.index(needed := scatter_for(settings)):
        raise DataError(
            f"{settings} needs {needed} scatter, but these moments hold only {moments.scatter} "
            "scatter. Fit it to the rows, or choose a method that needs less."
        )
    chances = as_priors(
        "equal" if settings.priors == "equal" else priors, moments.classes, moments.weights
    )
    n_classes, d = moments.means.shape
    # Threads would share out one factorization at a time.
    with blas_for(
        0 if needed == "diagonal" else (min(d, moments.counts.sum()) + n_classes) * d * d
    ):
        return method.build(Task(settings, moments, chances, rows))


def check_two_classes(moments: Moments) -> None:
    """Refuse data in which there is nothing to tell apart."""
    if len(moments.classes) < 2:
        raise DataError(
            f"The rows are all of one class, {quoted(moments.classes[0])}. "
            "A classifier needs rows of at least two."
        )
