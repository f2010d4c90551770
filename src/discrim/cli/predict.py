"""`discrim predict`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import discrim
from discrim.cli import scenes, values
from discrim.cli.messages import (
    check_output,
    is_terminal,
    print_json,
    print_text,
    progress,
    tell,
)
from discrim.cli.options import (
    Data,
    Json,
    LayoutOptions,
    ModelFile,
    OptionSet,
    Priors,
    Scheduler,
    refuse_unused,
)
from discrim.errors import DataError

if TYPE_CHECKING:
    from discrim.io.tables import Predictions
    from discrim.model.model import Model


def _file(help: str) -> Any:
    return Option(metavar="FILE", help=f"Scenes: {help}")


@dataclass(frozen=True)
class _OfTables(OptionSet):
    top: Annotated[
        int | None, Option(metavar="K", help="Give the K best classes, with their probabilities.")
    ] = None
    probabilities: Annotated[
        bool | None, Option("--probabilities", help="Add a column p_CLASS for each class.")
    ] = None
    scores: Annotated[
        bool | None, Option("--scores", help="Add the canonical scores, as LD1, LD2 and so on.")
    ] = None
    label: Annotated[
        str | None,
        Option(
            "--label",
            "-l",
            metavar="COLUMN",
            help="The true classes, for accuracy. Default: the column that holds the model's.",
        ),
    ] = None
    features: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="The model's features in order, where the names differ."),
    ] = None
    scheduler: Scheduler = None


@dataclass(frozen=True)
class _OfScenes(OptionSet):
    probability: Annotated[Path | None, _file("a GeoTIFF of each pixel's posterior.")] = None
    typicality: Annotated[Path | None, _file("a GeoTIFF of each pixel's typicality.")] = None
    distance: Annotated[Path | None, _file("a GeoTIFF of the distance to the nearest class.")] = (
        None
    )
    preview: Annotated[Path | None, _file("a PNG of the map, with a legend.")] = None
    mask: scenes.Mask = None
    mask_values: scenes.MaskValues = None
    smooth: scenes.Smooth = None
    bands: scenes.Bands = None
    nodata: scenes.Nodata = None


def predict(
    model_file: ModelFile,
    data: Data,
    of_tables: _OfTables,
    layout: LayoutOptions,
    of_scenes: _OfScenes,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .xlsx or .parquet file, or a scene's .tif. "
            "Default: standard output.",
        ),
    ] = None,
    reject: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Reject rows less typical than this, such as 0.01."),
    ] = None,
    max_distance: Annotated[
        float | None,
        Option(metavar="NUMBER", help="Reject rows farther than this from every class."),
    ] = None,
    priors: Priors = None,
    costs: values.Costs = None,
    as_json: Json = False,
) -> None:
    """Classify the rows of tables, or the pixels of a scene.

    Each row keeps its other columns, and gains predicted, probability, typicality and status. If
    the table holds the true classes, the accuracy and the confusion matrix are printed.

    \b
    discrim predict model.npz new.xlsx --reject 0.01 -o decided.xlsx
    discrim predict model.npz scene.tif -o map.tif
    """
    output = None if str(output) == "-" else output
    for path in (output, *of_scenes.keywords().values()):
        check_output(path if isinstance(path, Path) else None, [model_file, *data, layout.labels])
    model = adjusted(discrim.load(model_file), priors, costs)
    limits: dict[str, Any] = {"reject": reject, "max_distance": max_distance}
    found: Any
    if scenes.is_scene(data, output):
        refuse_unused("tables", layout.keywords() | of_tables.keywords())
        found = scenes.predict(model, data, output, **limits, **of_scenes.keywords())
    else:
        refuse_unused("scenes", of_scenes.keywords())
        if as_json and output is None:
            raise DataError("--json takes standard output, so the rows need a file: add -o.")
        found = _of_tables(model, data, output, limits | layout.keywords() | of_tables.keywords())
    if as_json:
        print_json(found.to_dict())
    else:
        (tell if output is None else print_text)(found)
    if output is not None:
        tell(f"Wrote {output}.")


def adjusted(model: "Model", priors: str | None, costs: str | None) -> "Model":
    """The model under the values of --priors and --costs."""
    if priors is not None:
        model = model.with_priors(values.priors(priors, model.classes))
    return model if costs is None else model.with_costs(values.matrix(costs, "--costs"))


def _of_tables(
    model: "Model", data: list[Path], output: Path | None, options: dict[str, Any]
) -> "Predictions":
    from discrim.io.tables import predict_table

    # A bar would garble rows that go to the same terminal.
    quiet = output is None and is_terminal(sys.stdout)
    with progress("Classifying") as advance:
        found = predict_table(model, data, output, progress=None if quiet else advance, **options)
    for note in found.notes:
        tell(note)
    return found
