"""A model in a few lines of text."""

from collections.abc import Sequence

from discrim.data.schema import Schema, Transform, column_totals
from discrim.model.classifier import Classifier
from discrim.model.fit_info import FitInfo
from discrim.util.arrays import Array
from discrim.util.text import aligned, counted, printable

_MOST_CLASSES = 12
_MOST_FEATURES = 8


def describe_model(
    classes: Array,
    inputs: Schema,
    preprocess: Sequence[Transform],
    classifier: Classifier,
    info: FitInfo,
) -> str:
    """The method, the features, a table of classes, and what the fit found."""
    head = f"{info.settings}: {len(classes):,} classes, {counted(inputs.n_features, 'feature')}"
    lines = [
        head if info.moments is None else f"{head}, fitted on {info.moments.counts.sum():,} rows"
    ]
    if inputs.features:
        lines.append(f"features: {_shortened(inputs.features)}")
    if preprocess and preprocess[-1].outputs.names != inputs.names:
        lines.append(f"derived features: {_shortened(preprocess[-1].outputs.names)}")
    lines += _class_table(classes, classifier, info) + info.describe()
    lines += classifier.estimate.describe()
    if info.importances is not None:
        shares = column_totals(inputs, preprocess, info.importances)
        lines.append(f"importance: {_shortened([f'{c} {s:.0%}' for c, s in shares.items()])}")
    if classifier.policy.costs is not None:
        lines.append("decides by least expected cost")
    lines += [f"note: {note}" for note in info.notes]
    return "\n".join(map(printable, lines))


def _shortened(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_FEATURES
    return ", ".join(names[:_MOST_FEATURES]) + (f" and {rest:,} more" if rest > 0 else "")


def _class_table(classes: Array, classifier: Classifier, info: FitInfo) -> list[str]:
    shown = slice(_MOST_CLASSES)
    columns = [["class", *map(printable, classes[shown])]]
    if info.moments is not None:
        columns.append(["rows", *(f"{count:,}" for count in info.moments.counts[shown])])
    if classifier.has("probabilities"):
        columns.append(["prior", *(f"{prior:.3f}" for prior in classifier.policy.priors[shown])])
    lines, rest = aligned(list(zip(*columns, strict=True))), len(classes) - _MOST_CLASSES
    return [*lines, f"  and {rest:,} more"] if rest > 0 else lines
