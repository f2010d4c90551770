"""`discrim fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import discrim
from discrim.cli import scenes, values
from discrim.cli.messages import print_json, print_text, progress, tell
from discrim.cli.models import ModelOutput, check_model_output, described, summary
from discrim.cli.options import (
    ColumnOptions,
    Data,
    Json,
    LayoutOptions,
    MethodOptions,
    SceneOptions,
    Scheduler,
    refuse_unused,
)
from discrim.errors import DataError

if TYPE_CHECKING:
    from discrim.model.model import Model


def fit(
    data: Data,
    columns: ColumnOptions,
    method: MethodOptions,
    layout: LayoutOptions,
    scene: SceneOptions,
    output: ModelOutput = None,
    update: Annotated[
        Path | None,
        Option(
            metavar="MODEL",
            help="Add the rows to this model's, new classes included. It keeps its features and "
            "settings. Columns are matched by name, or else in the order of --features.",
        ),
    ] = None,
    costs: values.Costs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit a classifier to tables or to a scene, and save it.

    \b
    discrim fit wine.csv --label cultivar -o model.npz
    discrim fit scene.tif --areas training.geojson --label class -m qda -o model.npz
    """
    check_model_output(output, [*data, layout.labels, update, *scene.files])
    cost_matrix = None if costs is None else values.matrix(costs, "--costs")
    earlier = None if update is None else discrim.load(update)
    if scene.areas is not None or scenes.is_scene(data):
        of_tables = {"weights": columns.weights, "groups": columns.groups, "scheduler": scheduler}
        refuse_unused("tables", layout.keywords() | of_tables)
        pixels = scenes.training(data, **columns.keywords(), **vars(scene))
        model = _fit_pixels(pixels, method, earlier)
        used = {"label": columns.label, "n_rows": len(pixels.y), "left_out": pixels.left_out}
    else:
        refuse_unused("scenes", scene.keywords())
        options = columns.keywords() | layout.keywords() | method.keywords()
        model, used = _fit_tables(data, update=earlier, scheduler=scheduler, **options)
    if cost_matrix is not None:
        model = model.with_costs(cost_matrix)
    if output is not None:
        discrim.save(model, output)
    if as_json:
        print_json(described(model) | {"data": used})
    else:
        print_text(summary(model))
    tell("The model was not saved: add -o model.npz." if output is None else f"Wrote {output}.")


def _fit_tables(data: list[Path], **options: Any) -> tuple["Model", dict[str, Any]]:
    from discrim.io.tables import fit_table

    with progress("Reading") as advance:
        found = fit_table(data, progress=advance, **options)
    for note in found.notes:
        tell(note)
    return found.model, {name: value for name, value in vars(found).items() if name != "model"}


def _fit_pixels(pixels: Any, method: MethodOptions, earlier: "Model | None") -> "Model":
    options = method.keywords(pixels.y)
    if earlier is None:
        return discrim.fit(pixels, **options)
    if options:
        raise DataError("An update keeps the model's settings, so it takes no method options.")
    return discrim.update(earlier, pixels)
