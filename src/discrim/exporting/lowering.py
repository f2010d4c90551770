"""From a Model to its graph: the preprocessing, the policy's two rules, and rejection."""

import hashlib
import io
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from discrim import __version__
from discrim.data.levels import recoded
from discrim.data.schema import Schema
from discrim.errors import Keyword, Unsupported
from discrim.exporting.rewriting import Outputs, fold_centers, in_order, rewritten, simplified
from discrim.graph import Node, input_row, where
from discrim.model.archive import write_archive
from discrim.model.classifier import Rejection
from discrim.model.model import Model
from discrim.util.text import counted

#: A linear rule whose terms stay below this size loses at most about 1e-4 of a score in float32.
_FLOAT32_TERMS = 1000
#: Other spellings that the model may read as a level.
_BOOLEAN_SPELLINGS = ["true", "false", "True", "False", "TRUE", "FALSE", "1", "0"]


class LevelCodes(NamedTuple):
    """What a categorical column holds in the graph's input row."""

    #: The code of each text, once spaces around it are removed. An empty cell is "".
    known: dict[str, int]
    #: The code of any other text.
    default: int

    @classmethod
    def of(cls, levels: tuple[str, ...]) -> "LevelCodes":
        """The codes that `Schema.match` gives."""
        texts = list(dict.fromkeys([*levels, *_BOOLEAN_SPELLINGS]))
        *codes, default = recoded(np.arange(len(texts) + 1), texts, levels).tolist()
        pairs = zip(texts, codes, strict=True)
        return cls({text: c for text, c in pairs if text in levels or c != default}, default)


@dataclass(frozen=True, eq=False)
class ModelGraph:
    """All that a printer knows of a model."""

    inputs: Schema
    classes: list[Any]
    #: "index" is the position of the class, or −1 for a row that gets no answer. Beside it stand
    #: "probabilities", or "scores" for a rule that has none, and "rejected" if a limit was given.
    outputs: Outputs
    #: Sentences that say which model it is. They hold no text of the user's.
    description: list[str]

    @property
    def level_codes(self) -> dict[int, LevelCodes]:
        """The coding of each categorical column, by its position."""
        columns = enumerate(self.inputs.levels or ())
        return {j: LevelCodes.of(levels) for j, levels in columns if levels is not None}

    def check_float32(self) -> None:
        """Refuse a graph with numbers that float32 cannot hold."""
        for node in in_order(self.outputs.values()):
            sizes = np.abs(node.data) if node.data is not None else np.zeros(0)
            if (largest := sizes[np.isfinite(sizes)].max(initial=0)) > 1e30:
                raise Unsupported(
                    f"This model has numbers as large as {largest:.0e}, which would overflow in "
                    "float32. Export it with ",
                    Keyword("dtype", "float64"),
                    ", or rescale its columns.",
                )


def lower_model(
    model: Model, reject: float | None = None, max_distance: float | None = None
) -> ModelGraph:
    """The whole model as a graph. A row with a missing or infinite feature gets no answer."""
    row = features = input_row(model.n_features)
    for step in model.preprocess:
        features = step.lower(features).named("features")
    classifier = model.classifier
    decision = classifier.decision_rule.lower(features).named("decision_scores")

    # A sum is finite only if all its terms are.
    checksum = features.sum() + decision.max()
    if model.preprocess:
        checksum = checksum + _sum_of_present(row, model.inputs)
    answered = checksum.named("checksum").isfinite()

    outputs = {"index": where(answered, decision.argmax().named("best"), -1)}
    name, values = _class_values(model, features)
    outputs[name] = where(answered, values, np.nan)
    rejection = Rejection.of(classifier, reject, max_distance)
    if rejection.limits:
        outputs["rejected"] = where(answered, rejection.lower(features), 0)
    description = _describe(model, reject, max_distance)
    return ModelGraph(model.inputs, _labels(model), simplified(outputs), description)


def lower_short_linear(model: Model) -> ModelGraph | None:
    """The graph as one matrix product, if the rule is linear and accurate so in float32.

    That is decided by the terms of the scores, one standard deviation beyond each class mean.
    """
    rule = model.classifier.score_rule.linear()
    if model.preprocess or rule is None or model.moments is None:
        return None
    variances = model.moments.scatter_diag.sum(axis=0) / model.moments.weights.sum()
    typical = np.abs(model.means).max(axis=0) + np.sqrt(variances)
    if (typical @ np.abs(rule.weights)).max() > _FLOAT32_TERMS or not rule.suits_float32:
        return None
    row = input_row(model.n_features)
    # A feature that is not finite reaches every linear score, so one score tells of them all.
    answered = rule.lower(row).take([int(rule.bias.argmax())]).isfinite()
    index = where(answered, model.classifier.decision_rule.lower(row).argmax(), -1)
    name, values = _class_values(model, row)
    outputs = simplified(rewritten({"index": index, name: values}, fold_centers))
    return ModelGraph(model.inputs, _labels(model), outputs, _describe(model, None, None))


def _class_values(model: Model, features: Node) -> tuple[str, Node]:
    classifier = model.classifier
    if classifier.has("probabilities"):
        log_posteriors = classifier.posterior_rule.lower(features).named("log_posteriors")
        return "probabilities", log_posteriors.softmax().named("posteriors")
    return "scores", classifier.score_rule.lower(features)


def _sum_of_present(row: Node, inputs: Schema) -> Node:
    """A step may fill in a missing number, but no step may hide an infinite one or a bad code."""
    is_numeric = np.array([levels is None for levels in inputs.levels or [None] * row.width])
    return where(row.isnan(), np.where(is_numeric, 0, np.nan), row).sum()


def _labels(model: Model) -> list[Any]:
    """The classes as Python numbers or Booleans if they all are, and otherwise as text."""
    labels = [label.item() if isinstance(label, np.number) else label for label in model.classes]
    if model.classes.dtype.kind == "b":
        return list(map(bool, labels))
    if model.classes.dtype.kind != "m" and all(isinstance(label, int | float) for label in labels):
        return labels
    return [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in model.classes
    ]


def _describe(model: Model, reject: float | None, max_distance: float | None) -> list[str]:
    file = io.BytesIO()
    write_archive(model, file)
    sizes = f"{counted(len(model.classes), 'class')}, {counted(model.n_features, 'feature')}"
    if model.moments is not None:
        sizes += f", fitted on {counted(int(model.moments.counts.sum()), 'row')}"
    lines = [
        f"Exported by discrim {__version__} from a model of method {model.method}: {sizes}.",
        f"SHA-256 of its model file: {hashlib.sha256(file.getvalue()).hexdigest()}",
    ]
    if reject is not None:
        lines.append(f"It rejects a row whose typicality is below {float(reject):g}.")
    if max_distance is not None:
        lines.append(f"It rejects a row farther than {float(max_distance):g} from every class.")
    return lines
