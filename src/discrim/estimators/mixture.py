"""The estimator of mixture discriminant analysis."""

from typing import Any

from discrim.estimators.adaptive import SelfTuning


class MixtureDiscriminant(SelfTuning):
    """Mixture discriminant analysis: several Gaussians for each class, fitted by EM.

    Parameters
    ----------
    components : int, optional
        The number of Gaussians in each class. By default it is chosen by cross-validation.
    priors : sequence, mapping or "equal", optional
        The default is the class proportions.
    random_state : int, RandomState or None, default 0
        Seeds the folds and the start of EM.
    {shared}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    References
    ----------
    T. Hastie and R. Tibshirani, "Discriminant analysis by Gaussian mixtures", 1996.

    Examples
    --------
    >>> estimator = discrim.MixtureDiscriminant(components=2).fit(X[::2], y[::2])
    >>> estimator.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _method_name = "mixture"

    def __init__(
        self,
        components: int | None = None,
        *,
        priors: Any = None,
        random_state: Any = 0,
        missing: str | None = None,
        preprocess: str | None = None,
    ) -> None:
        self.components = components
        self.priors = priors
        self.random_state = random_state
        self.missing = missing
        self.preprocess = preprocess
