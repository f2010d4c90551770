"""The migration of model files from format version 1."""

from typing import Any

from discrim.densities.gaussian import Gaussians, ReducedRank
from discrim.util.records import Decoder

_FIELDS = {
    "Gaussians": {"leverage": "t2_scale", "redundant": "collinear", "completion": "collinear_coef"},
    "LowRank": {"mix": "rotation", "gains": "eigenvalues"},
    "Moments": {"squares": "scatter_diag", "owners": "factor_class"},
    "Calibration": {"squares": "squared_distances", "owners": "codes"},
}
_TEMPLATES = {"euclidean": "EuclideanTemplates", "cosine": "CosineTemplates", None: "LinearMachine"}


def from_format_1(header: dict[str, Any], decoder: Decoder) -> dict[str, Any]:
    """The model's entry as version 2 has it."""
    old, options = _renamed(header["model"]), header["options"]
    classes = "classes" if header["classes"] is None else header["classes"]
    names = {"classes": classes, "features": header["features"]}
    settings = {"method": header["method"], "priors": header["priors"], "options": options}
    info = {
        "settings": {"type": "Settings", **settings},
        "moments": old["moments"] and old["moments"] | names,
        "notes": [{"code": "text", "subjects": [], "parts": [note]} for note in header["notes"]],
        "shrinkage": old["shrinkage"],
        "epoch_errors": old["epoch_errors"],
        "ranking": header["ranking"],
    }
    policy = {"priors": old["priors"], "costs": old["costs"], "distances": old["calibration"]}
    inputs = {
        "n_features": decoder.read_array(old["means"]).shape[1],
        "features": names["features"],
    }
    return {
        "type": "Model",
        "classes": classes,
        "inputs": {"type": "Schema", **inputs},
        "preprocess": [],
        "estimate": _estimate(old, options, decoder),
        "policy": {"type": "DecisionPolicy", **policy},
        "info": {"type": "FitInfo", **info},
    }


def _renamed(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    names = _FIELDS.get(entry["type"], {})
    return {names.get(key, key): _renamed(value) for key, value in entry.items()}


def _estimate(old: dict[str, Any], options: dict[str, Any], decoder: Decoder) -> dict[str, Any]:
    """Version 1 told the kinds of estimate apart by their options."""
    entry, metric = old["gaussians"], options.get("metric")
    if entry is None:
        tag = _TEMPLATES.get(metric, "MetricTemplates")
        return {"type": tag, "means": old["means"], "metric": metric, "functions": old["rule"]}
    if "rank" not in options:
        return {**entry, "type": "NearestCentroid" if metric == "euclidean" else "Gaussians"}
    reduced = ReducedRank.of(decoder.decode(entry, Gaussians, {}), options["rank"])
    stored = decoder.read_array
    decoder.read_array = lambda name: (
        reduced.projected_means if name == "projected" else stored(name)
    )
    return {**entry, "type": "ReducedRank", "rank": reduced.rank, "projected_means": "projected"}
