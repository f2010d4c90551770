"""`discrim report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import discrim
from discrim.cli import scenes
from discrim.cli.messages import check_output, print_json, print_text, progress, tell
from discrim.cli.models import check_model_output
from discrim.cli.options import (
    ColumnOptions,
    Data,
    Json,
    LayoutOptions,
    MethodOptions,
    SceneOptions,
    refuse_unused,
)
from discrim.errors import DataError


def report(
    data: Data,
    columns: ColumnOptions,
    method: MethodOptions,
    layout: LayoutOptions,
    scene: SceneOptions,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PAGE", help="The .html file to write.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="FILE", help="Also save the model, as .npz.")
    ] = None,
    folds: Annotated[
        int, Option(metavar="N", help="The folds, where leave-one-out has no closed form.")
    ] = 5,
    as_json: Json = False,
) -> None:
    """Choose a model, judge it on held-out rows, and write the results as one web page.

    \b
    discrim report wine.csv --label cultivar -o report.html
    discrim report scene.tif --areas training.geojson --label class -o report.html
    """
    _check_outputs(output, model, [*data, layout.labels, scene.areas])
    rows = _rows(data, columns, method, layout, scene)
    options = method.keywords(rows.y, read=isinstance(rows, discrim.Table))
    more = f" and {len(data) - 1:,} more" if len(data) > 1 else ""
    title = f"Discriminant analysis of {'standard input' if str(data[0]) == '-' else data[0].name}"
    found = discrim.report(rows, folds=folds, title=title + more, **options)
    if output is not None:
        found.save(output)
    if model is not None:
        discrim.save(found.model, model)
    if as_json:
        print_json(found.to_dict())
    else:
        print_text(found)
    tell("For the whole report, add -o report.html." if output is None else f"Wrote {output}.")
    if model is not None:
        tell(f"Wrote {model}.")


def _check_outputs(page: Path | None, model: Path | None, inputs: list[Path | None]) -> None:
    from discrim.reporting.document import check_page_name

    check_output(page, inputs)
    check_model_output(model, inputs)
    if page is not None:
        check_page_name(page)
        if model is not None and model.resolve() == page.resolve():
            raise DataError(f"The page and the model cannot both be {page}. Name two files.")


def _rows(
    data: list[Path],
    columns: ColumnOptions,
    method: MethodOptions,
    layout: LayoutOptions,
    scene: SceneOptions,
) -> Any:
    if scene.areas is not None or scenes.is_scene(data):
        of_tables = {"weights": columns.weights, "groups": columns.groups}
        refuse_unused("tables", layout.keywords() | of_tables)
        return scenes.training(data, **columns.keywords(), **vars(scene))
    refuse_unused("scenes", scene.keywords())
    with progress("Reading") as advance:
        table = discrim.read_table(
            data, progress=advance, **columns.keywords(), **layout.keywords(), **method.reading()
        )
    if table.y is None:
        raise DataError("Name the column of classes with --label.")
    return table
