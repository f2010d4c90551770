"""A typed point, classified with the steps that a student would write down."""

from typing import TYPE_CHECKING, Any

from discrim.errors import DataError

if TYPE_CHECKING:
    from discrim.model.model import Model

_HEADINGS = {
    "g": "g(x)",
    "squared_distance": "squared distance",
    "posterior": "posterior",
    "expected_cost": "expected cost",
}


def classified(model: "Model", point: list[float]) -> dict[str, Any]:
    """The decision, and for each class whichever of `_HEADINGS` the model has."""
    if len(point) != model.n_features:
        raise DataError(f"--point needs {model.n_features} numbers, but has {len(point)}.")
    found: dict[str, Any] = {"point": point, "classes": model.classes}
    found["predicted"], found["g"] = model.predict([point])[0], _discriminants(model, point)
    if model.classifier.has("distances"):
        found["squared_distance"] = model.distances([point])[0] ** 2
    if model.classifier.has("probabilities"):
        found["posterior"] = model.predict_proba([point])[0]
    if model.costs is not None:
        found["expected_cost"] = found["posterior"] @ model.costs
    return found


def _discriminants(model: "Model", point: list[float]) -> Any:
    """The functions that `show --functions` prints, or else the scores."""
    if model.classifier.score_rule.polynomial() is None:
        return model.scores([point])[0]
    x, g = model.design_matrix([point]).dense()[0], model.discriminants
    return g.w @ x + g.w0 + (0 if g.is_linear else g.W @ x @ x)


def point_text(found: dict[str, Any], digits: int) -> str:
    """The result of `classified`, as a sentence and a table."""
    from discrim.util.text import aligned, printable

    names = [name for name in _HEADINGS if name in found]
    rows = [
        [label, *(f"{found[name][k]:z.{digits}g}" for name in names)]
        for k, label in enumerate(found["classes"])
    ]
    coordinates = ", ".join(f"{value:.{digits}g}" for value in found["point"])
    reason = "the least expected cost" if "expected_cost" in found else "the greatest g(x)"
    head = printable(f"({coordinates}) goes to class {found['predicted']}, which has {reason}:")
    return "\n".join([head, *aligned([["class", *map(_HEADINGS.get, names)], *rows])])
