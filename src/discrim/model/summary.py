"""A model in a few lines of text."""

from typing import TYPE_CHECKING

from discrim.inputs.errors import aligned, printable

if TYPE_CHECKING:
    from discrim.model.model import Model

_MOST_CLASSES = 12
_MOST_FEATURES = 8


def describe(model: "Model") -> str:
    """The method, the features, a table of classes, and what the fit found."""
    n_rows = "" if model.moments is None else f", fitted on {model.moments.counts.sum():,} rows"
    plural = "s" * (model.n_features > 1)
    head = f"{model.settings}: {len(model.classes):,} classes, {model.n_features:,} feature{plural}"
    lines = [head + n_rows]
    if model.features:
        rest = len(model.features) - _MOST_FEATURES
        names = ", ".join(model.features[:_MOST_FEATURES])
        lines.append(f"features: {names}" + (f" and {rest:,} more" if rest > 0 else ""))
    lines += _class_table(model) + _findings(model) + [f"note: {note}" for note in model.notes]
    return "\n".join(map(printable, lines))


def _class_table(model: "Model") -> list[str]:
    shown = slice(_MOST_CLASSES)
    columns = [["class", *map(printable, model.classes[shown])]]
    if model.moments is not None:
        columns.append(["rows", *(f"{count:,}" for count in model.moments.counts[shown])])
    if model.gaussians is not None:
        columns.append(["prior", *(f"{prior:.3f}" for prior in model.priors[shown])])
    lines = aligned(list(zip(*columns, strict=True)))
    rest = len(model.classes) - _MOST_CLASSES
    return [*lines, f"  and {rest:,} more"] if rest > 0 else lines


def _findings(model: "Model") -> list[str]:
    lines = []
    if model.ranking:
        lines.append(
            f"chosen among {len(model.ranking)} candidates by cross-validation, "
            f"where it erred on {model.ranking[0].error:.1%}"
        )
    if model.shrinkage is not None and model.settings.shrinkage == "auto":
        low, high = model.shrinkage.min(), model.shrinkage.max()
        lines.append(f"shrinkage: {low:.3g}" + (f" to {high:.3g}" if high > low else ""))
    if model.epoch_errors is not None:
        errors = model.epoch_errors
        lines.append(f"epochs: {len(errors):,}, with {errors[-1]:,} mistakes in the last")
    if model.costs is not None:
        lines.append("decides by least expected cost")
    if model.calibration is not None:
        lines.append(f"typicality calibrated on {len(model.calibration.squares):,} held-out rows")
    return lines
