"""A map's accuracy and the true areas of its classes, from a stratified sample.

The estimators are those of Olofsson et al. (2014), equations 1 to 11. The strata are the map's
classes. With W_i the mapped share of class i, and n_ij of its n_i sample pixels truly of class j,
the share of the map that is mapped as i and is truly j is estimated by p_ij = W_i n_ij / n_i.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from discrim.util.arrays import Array
from discrim.util.text import aligned

#: The half-width of a 95% interval, in standard errors.
_Z = 1.96
_MOST_COLUMNS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """What `assess` found. It prints as a confusion matrix and a table of areas.

    Each estimate has a margin, such as `hectares_margin`: the half-width of its 95% interval.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The map's classes, and then any that only the reference has.
    confusion : ndarray of shape (n_classes, n_classes)
        Counts of reference pixels. As is usual for maps, the mapped class runs down the rows.
    mapped_pixels, mapped_hectares : ndarray of shape (n_classes,)
        Each class's size on the map. Hectares are NaN if the map has no coordinate system.
    design : {"probability", "census", "purposive"}
        Whether the reference is taken as a stratified random sample, covers the map, or neither.
    notes : tuple of str
        The warnings.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> result = discrim.classify_raster(discrim.fit(areas, "qda"), "scene.tif", "map.tif")
    >>> found = discrim.assess("map.tif", "reference.tif")
    >>> bool(np.isclose(found.hectares.sum(), found.mapped_hectares.sum()))
    True
    """

    classes: Array
    confusion: Array
    mapped_pixels: Array
    mapped_hectares: Array
    design: str = "probability"
    notes: tuple[str, ...] = ()

    @cached_property
    def _weights(self) -> Array:
        """W_i."""
        sizes = self.mapped_pixels if np.isnan(self.mapped_hectares).any() else self.mapped_hectares
        return np.asarray(sizes / sizes.sum())

    @cached_property
    def _sizes(self) -> Array:
        """n_i, as a column."""
        return np.asarray(self.confusion.sum(axis=1, keepdims=True))

    @cached_property
    def _rates(self) -> Array:
        """n_ij / n_i. A stratum that has no sample is taken as it is mapped."""
        rates = self.confusion / np.maximum(self._sizes, 1)
        return np.where(self._sizes > 0, rates, np.eye(len(rates)))

    @cached_property
    def _rate_variances(self) -> Array:
        """Fewer than two pixels give no estimate of a variance, so they get its greatest value."""
        variances = self._rates * (1 - self._rates) / np.maximum(self._sizes - 1, 1)
        variances = np.where(self._sizes > 1, variances, 0.25)
        if self.design != "census":
            return variances
        unsampled = 1 - self._sizes / np.maximum(self.mapped_pixels, 1)[:, None]
        return np.asarray(variances * unsampled)

    @cached_property
    def _variances(self) -> Array:
        """The variance of each p_ij."""
        return np.asarray(self._weights[:, None] ** 2 * self._rate_variances)

    @property
    def proportions(self) -> Array:
        """The confusion matrix as estimated shares of the map's area, p_ij."""
        return np.asarray(self._weights[:, None] * self._rates)

    @property
    def accuracy(self) -> float:
        """The share of the area that is mapped correctly, over the classes that have a sample."""
        return float(self._sampled_weights @ self._rates.diagonal())

    @property
    def accuracy_margin(self) -> float:
        """The margin of `accuracy`."""
        return float(_Z * np.sqrt(self._sampled_weights**2 @ self._rate_variances.diagonal()))

    @property
    def _sampled_weights(self) -> Array:
        weights = np.where(self._sizes[:, 0] > 0, self._weights, 0)
        return np.asarray(weights / weights.sum())

    @property
    def users_accuracy(self) -> Array:
        """For each class, the share of its mapped area that truly is of it: its precision."""
        return np.where(self._sizes[:, 0] > 0, self._rates.diagonal(), np.nan)

    @property
    def users_accuracy_margin(self) -> Array:
        """The margin of `users_accuracy`."""
        margins = _Z * np.sqrt(self._rate_variances.diagonal())
        return np.where(self._sizes[:, 0] > 0, margins, np.nan)

    @property
    def producers_accuracy(self) -> Array:
        """For each class, the share of its true area that is mapped as it: its recall."""
        return self._over_true_share(self.proportions.diagonal())

    @property
    def producers_accuracy_margin(self) -> Array:
        """The margin of `producers_accuracy`."""
        recall, own = self.producers_accuracy, self._variances.diagonal()
        others = np.maximum(self._variances.sum(axis=0) - own, 0)
        return _Z * self._over_true_share(np.sqrt((1 - recall) ** 2 * own + recall**2 * others))

    def _over_true_share(self, values: Array) -> Array:
        observed = self.confusion.any(axis=0)
        return np.asarray(values / np.where(observed, self.shares, np.nan))

    @property
    def shares(self) -> Array:
        """Each class's estimated true share of the mapped area."""
        return np.asarray(self.proportions.sum(axis=0))

    @property
    def shares_margin(self) -> Array:
        """The margin of `shares`."""
        return np.asarray(_Z * np.sqrt(self._variances.sum(axis=0)))

    @property
    def hectares(self) -> Array:
        """Each class's area, adjusted for the map's errors."""
        return np.asarray(self.shares * self.mapped_hectares.sum())

    @property
    def hectares_margin(self) -> Array:
        """The margin of `hectares`."""
        return np.asarray(self.shares_margin * self.mapped_hectares.sum())

    def to_dict(self) -> dict[str, Any]:
        """Give the results for programs.

        Returns
        -------
        dict
            Plain values, under the names of the attributes.

        Examples
        --------
        >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
        >>> result = discrim.classify_raster(discrim.fit(areas, "qda"), "scene.tif", "map.tif")
        >>> discrim.assess("map.tif", "reference.tif").to_dict()["design"]
        'census'
        """
        estimates = ("accuracy", "users_accuracy", "producers_accuracy", "shares", "hectares")
        names = ["classes", "confusion", "mapped_pixels", "mapped_hectares", "design", "notes"]
        names += [name + suffix for name in estimates for suffix in ("", "_margin")]
        return {name: np.asarray(getattr(self, name)).tolist() for name in names}

    def __repr__(self) -> str:
        accuracy = _interval([100 * self.accuracy, 100 * self.accuracy_margin], ".1f")
        lines = [f"Overall accuracy: {accuracy}%, from {self.confusion.sum():,} reference pixels"]
        if len(self.classes) <= _MOST_COLUMNS:
            counts = [[f"{n:,}" for n in row] for row in self.confusion]
            rows = [[name, *row] for name, row in zip(self.classes, counts, strict=True)]
            lines += ["", *aligned([["mapped \\ reference", *self.classes], *rows])]
        lines += ["", *aligned(self._area_table()), "", _DESIGNS[self.design]]
        if self.design != "census" and (self.users_accuracy_margin == 0).any():
            lines.append("A margin of 0 means only that the sample is too small to show an error.")
        return "\n".join(lines)

    def _area_table(self) -> list[list[str]]:
        unit, total, spec = "hectares", self.mapped_hectares.sum(), ",.0f"
        if np.isnan(total):
            unit, total = "pixels", self.mapped_pixels.sum()
        if total < 1000:
            spec = ",.2f"
        rows = [["class", "user's %", "producer's %", f"mapped {unit}", f"adjusted {unit}"]]
        users = 100 * np.array([self.users_accuracy, self.users_accuracy_margin])
        producers = 100 * np.array([self.producers_accuracy, self.producers_accuracy_margin])
        adjusted = total * np.array([self.shares, self.shares_margin])
        for k, name in enumerate(self.classes):
            accuracies = [_interval(pair[:, k], ".1f") for pair in (users, producers)]
            mapped = format(total * self._weights[k], spec)
            rows.append([name, *accuracies, mapped, _interval(adjusted[:, k], spec)])
        return rows


_DESIGNS = {
    "probability": "Intervals are 95%. They assume random points within each mapped class.",
    "census": "The reference covers the map, so there is next to no sampling error.",
    "purposive": "The reference is not a probability sample, so these estimates may be biased.",
}


def _interval(pair: Sequence[float] | Array, spec: str) -> str:
    estimate, margin = pair
    return "" if np.isnan(estimate) else f"{estimate:{spec}} ± {margin:{spec}}"
