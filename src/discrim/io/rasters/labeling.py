"""From pixels to the values of a map and of its measures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from discrim.backends.scoring import predict_labels
from discrim.data.matrix import gen_batches
from discrim.data.units import conversions
from discrim.errors import DataError, Note
from discrim.io.rasters.bands import paired_bands, positions
from discrim.io.rasters.legend import Legend
from discrim.io.rasters.pixels import Pixels
from discrim.io.rasters.scene import Scene
from discrim.model.classifier import Rejection
from discrim.model.decisions import REJECTED, ClassifyOptions, Decisions, classify_rows
from discrim.model.model import Model
from discrim.util.arrays import Array
from discrim.util.text import listing
from discrim.util.threads import parallel_map

#: The values of each output, by its role: "map", or the name of a measure.
Planes: TypeAlias = dict[str, Array]

#: `Decisions` and converted values take tens of bytes a pixel, so they are computed in parts.
_CELLS_AT_ONCE = 1 << 20
#: A scene is unlike the training pixels if this share of it is rejected at this level.
_ATYPICAL_SHARE, _ATYPICAL_LEVEL = 0.9, 0.01


def band_order(
    scene: Scene, model: Model, bands: Sequence[str | int] | None, notes: list[str]
) -> list[int | None]:
    """The scene's band for each feature. One that the model ignores may have none."""
    if bands is None:
        order, remarks = paired_bands(
            model.features, model.n_features, scene.names, len(scene.datasets), _ignored(model)
        )
        notes += remarks
        return order
    if len(given := positions(bands, scene.names)) != model.n_features:
        raise DataError(
            f"The model has {model.n_features:,} features, so it needs that many bands, "
            f"not {len(given):,}."
        )
    return list(given)


def _ignored(model: Model) -> set[int]:
    """The input columns that have no effect on any answer."""
    if model.preprocess or not model.classifier.has("density"):
        return set()
    return set(range(model.n_features)) - set(model.classifier.density("bands").used.tolist())


@dataclass(frozen=True, eq=False)
class PixelClassifier:
    """A model with all that a map asks of it."""

    model: Model
    legend: Legend
    options: ClassifyOptions
    #: The positions among the model's features of the bands that are read.
    columns: tuple[int, ...] = ()
    #: The gain and the shift of each band, if the scene's units are not the model's.
    conversion: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, model: Model, options: ClassifyOptions) -> "PixelClassifier":
        """Refuse what the model cannot give, before anything is read or written."""
        if "probability" in options.measures:
            model.classifier.require("probabilities")
        if "typicality" in options.measures:
            model.classifier.require_typicality()
        if "distance" in options.measures:
            model.classifier.require("distances")
        rejection = Rejection.of(model.classifier, options.reject, options.max_distance)
        return cls(model, Legend.of(model.classes, bool(rejection.limits)), options)

    def for_scene(
        self, scene: Scene, order: Sequence[int | None], notes: list[str]
    ) -> "PixelClassifier":
        """The classifier of a scene's selected bands, which it converts to the model's units."""
        columns = tuple(j for j, band in enumerate(order) if band is not None)
        names, known = [self.model.inputs.names[j] for j in columns], self.model.inputs.units or {}
        differing = [
            band.name
            for name, band in zip(names, scene.bands, strict=True)
            if name in known and (band.scale, band.offset) != known[name][:2]
        ]
        if not differing:
            return replace(self, columns=columns)
        planes = zip(names, scene.bands, _some_values(scene), strict=True)
        units = {name: band.units(plane) for name, band, plane in planes}
        conversion = conversions(names, units, known)
        if conversion is None:
            notes.append(
                "Only one of this scene and the training scene declares a scale and offset for "
                f"{listing('band', differing)}. Their stored values are of like size, so they "
                "were used as they are."
            )
        return replace(self, columns=columns, conversion=conversion)

    def __call__(self, pixels: Pixels) -> Planes:
        """Each output's values. A pixel that lacks some bands is decided from the others."""
        values, incomplete = pixels.values, pixels.incomplete
        if not (n_incomplete := np.count_nonzero(incomplete)):
            return self._decide(values)
        if values.dtype.kind != "f" and 2 * n_incomplete < len(incomplete):
            # Any integer can be scored, which costs less than copying most of the window.
            planes = self._decide(values)
            for role, plane in planes.items():
                np.putmask(plane, incomplete, self._nodata(role))
        else:
            planes = self._blank(len(incomplete))
            complete = np.flatnonzero(~incomplete)
            _assign(planes, complete, self._decide(values.take(complete, axis=1)))
        partial = np.flatnonzero(incomplete & ~pixels.empty)
        for part in gen_batches(len(partial), max(1, 4 * _CELLS_AT_ONCE // len(values))):
            rows = partial[part]
            _assign(planes, rows, self._decide(pixels.take(rows).with_nan(), complete=False))
        return planes

    def _nodata(self, role: str) -> float:
        return self.legend.nodata if role == "map" else np.nan

    def _blank(self, n: int) -> Planes:
        dtypes = {"map": self.legend.codes.dtype} | dict.fromkeys(self.options.measures, np.float32)
        return {role: np.full(n, self._nodata(role), dtype) for role, dtype in dtypes.items()}

    @cached_property
    def _rejection(self) -> Rejection:
        return Rejection.of(self.model.classifier, self.options.reject, self.options.max_distance)

    def _decide(self, values: Array, *, complete: bool = True) -> Planes:
        """The outputs for bands × pixels."""
        decide = self._labels if complete and not self.options.measures else self._measures
        as_stored = self.conversion is None and len(values) == self.model.n_features
        if values.size and as_stored and decide == self._labels:
            return decide(values)
        planes, parts = self._blank(n := values.shape[1]), max(1, _CELLS_AT_ONCE // len(values))
        parallel_map(
            lambda part: _assign(planes, part, decide(values[:, part])),
            gen_batches(n, min(parts, 1 << 17)),
            uses_blas=True,
        )
        return planes

    def _inputs(self, values: Array) -> Array:
        """Pixels × the model's features, in its units."""
        if self.conversion is not None:
            dtype = np.result_type(values, np.float32)
            gains, shifts = (part.astype(dtype)[:, None] for part in self.conversion)
            values = values * gains + shifts
        if len(values) < self.model.n_features:
            values, read = np.zeros((self.model.n_features, values.shape[1]), values.dtype), values
            values[list(self.columns)] = read
        return values.T

    def _labels(self, values: Array) -> Planes:
        rows = self.model.design_matrix(self._inputs(values))
        labels = predict_labels(self.model.classifier.decision_rule, rows, self.legend.codes)
        if self.legend.rejected is not None:
            np.putmask(labels, self._rejection.rejects(rows), self.legend.rejected)
        return {"map": labels}

    def _classify(self, values: Array, options: ClassifyOptions) -> Decisions:
        rows = self.model.design_matrix(self._inputs(values))
        return classify_rows(self.model.classifier, self.model.classes, rows, options)

    def _measures(self, values: Array) -> Planes:
        decisions, legend = self._classify(values, self.options), self.legend
        labels = np.where(decisions.index < 0, legend.nodata, legend.codes[decisions.index])
        if legend.rejected is not None:
            labels[decisions.status_code == REJECTED] = legend.rejected
        return {"map": labels} | {role: getattr(decisions, role) for role in self.options.measures}

    def mismatch_notes(self, sample: Array) -> list[str]:
        """A note if a sample of the scene, bands × pixels, is unlike the training pixels."""
        if not sample.size:
            return ["No pixel of the scene has data and is unmasked, so the map is empty."]
        if self.model.classifier.distance_distribution is None:
            index = self._classify(sample, ClassifyOptions(measures=())).index
            finding = "Nearly every pixel of the scene falls in one class."
            is_unlike = index[0] >= 0 and (index == index[0]).all()
        else:
            decisions = self._classify(sample, ClassifyOptions(_ATYPICAL_LEVEL, measures=()))
            share = np.mean(decisions.status_code == REJECTED)
            finding = f"About {share:.0%} of the scene's pixels lie far from every class."
            is_unlike = share >= _ATYPICAL_SHARE
        advice = (
            " Check that its bands, their scale and offset and its season are those of the "
            "training scene, and that clouds are masked."
        )
        return [Note("scene-unlike-training", finding + advice)] if is_unlike else []


def _assign(planes: Planes, pixels: Array | slice, decided: Planes) -> None:
    for role, values in decided.items():
        planes[role][pixels] = values


def _some_values(scene: Scene) -> Array:
    """Bands × some pixels of the first window that has data, with NaN for missing values."""
    for window in scene.windows():
        pixels = scene.read(window)
        if len(observed := np.flatnonzero(~pixels.empty)):
            break
    return pixels.take(observed[:: 1 + len(observed) // 10_000]).with_nan()
