"""`discrim show` and `discrim merge`, and how commands describe a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import discrim
from discrim.cli.messages import check_output, print_json, print_text, tell
from discrim.cli.options import Json, MethodOptions, ModelFile
from discrim.errors import DataError

if TYPE_CHECKING:
    from discrim.model.model import Model

ModelOutput = Annotated[
    Path | None, Option("--output", "-o", metavar="MODEL", help="The model file to write (.npz).")
]


def show(
    model_file: ModelFile,
    functions: Annotated[
        bool,
        Option("--functions", help="Add the coefficients of each class's discriminant function."),
    ] = False,
    ranking: Annotated[
        bool, Option("--ranking", help="Add the candidates that tuning compared, and their errors.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Describe a saved model."""
    check_output(None, [model_file])
    model = discrim.load(model_file)
    if ranking and not model.ranking:
        raise DataError(f"This {model.method} model was not tuned, so it has no ranking.")
    if as_json:
        print_json(described(model) | ({"functions": _functions(model)} if functions else {}))
        return
    parts = [str(model)]
    parts += [_ranking_text(model)] if ranking else []
    parts += [_functions_text(model)] if functions else []
    print_text("\n\n".join(parts))


def merge(
    model_files: Annotated[
        list[Path], Argument(metavar="MODEL", help="Models with the same features.")
    ],
    method: MethodOptions,
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="The model file to write (.npz).")
    ],
    as_json: Json = False,
) -> None:
    """Join models into the one that a fit to all their rows gives.

    The models must have equal settings, unless -m names the method of the result. Tuning needs
    rows, so auto is refused.
    """
    check_model_output(output, model_files)
    models = [discrim.load(path) for path in model_files]
    model = discrim.merge(models, **method.keywords(models[0].classes))
    discrim.save(model, output)
    if as_json:
        print_json(described(model))
    else:
        print_text(summary(model))
    tell(f"Wrote {output}.")


def check_model_output(output: Path | None, inputs: Sequence[Path | None]) -> None:
    """Refuse to put a model in the place of an input, or of any file that is not named as one."""
    check_output(output, inputs)
    if output and output.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".tif"):
        raise DataError(f"A model is not a {output.suffix} file. Name one such as model.npz.")


def summary(model: "Model") -> str:
    """The text of a model that was just fitted, whose notes have been shown as warnings."""
    return str(model.with_info(notes=()))


def described(model: "Model") -> dict[str, Any]:
    """A model's settings and results, for JSON."""
    return {
        "method": model.method,
        "options": model.settings.options,
        "classes": model.classes,
        "features": model.features,
        "n_features": model.n_features,
        "counts": None if model.moments is None else model.moments.counts,
        "priors": model.priors,
        "means": model.means,
        "costs": model.costs,
        "ranking": [candidate._asdict() for candidate in model.ranking],
        "notes": model.notes,
    }


def _functions(model: "Model") -> dict[str, Any]:
    found = model.discriminants
    return {"W": None if found.is_linear else found.W, "w": found.w, "w0": found.w0}


def _functions_text(model: "Model") -> str:
    from discrim.util.text import aligned

    terms = _functions(model)
    names = model.derived.names
    rows = [("constant", terms["w0"]), *zip(names, terms["w"].T, strict=True)]
    if (W := terms["W"]) is not None:
        for i, j in zip(*W.any(axis=0).nonzero(), strict=True):
            if i <= j:
                term = f"{names[i]}^2" if i == j else f"{names[i]} * {names[j]}"
                rows.append((term, W[:, i, j] * (1 if i == j else 2)))
    table = [[term, *(f"{value:.10g}" for value in values)] for term, values in rows]
    head = "Each class's function is the sum of these terms times their coefficients:"
    return "\n".join([head, *aligned([["term", *model.classes], *table])])


def _ranking_text(model: "Model") -> str:
    from discrim.util.text import aligned

    rows = [
        [
            c.method,
            f"{c.pooling:g}",
            f"{c.shrinkage:.3g}" if c.shrinkage != "auto" else "auto",
            f"{c.error:.2%}",
            f"{c.brier:.4f}",
        ]
        for c in model.ranking
    ]
    return "\n".join(aligned([["method", "pooling", "shrinkage", "error", "Brier"], *rows]))
