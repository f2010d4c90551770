"""`discrim report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import discrim
from discrim.cli import scenes, values
from discrim.cli.messages import as_flag, check_output, print_json, print_text, progress, tell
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


@dataclass(frozen=True)
class DecisionOptions:
    """Costs, or for two classes a cutoff."""

    costs: values.Costs = None
    positive: Annotated[
        str | None,
        Option(metavar="CLASS", help="Two classes: the one to detect. Default: 1, or the rarer."),
    ] = None
    sensitivity: Annotated[
        float | None,
        Option(metavar="0..1", help="Two classes: set the cutoff for this sensitivity."),
    ] = None
    specificity: Annotated[
        float | None,
        Option(metavar="0..1", help="Two classes: set the cutoff for this specificity."),
    ] = None
    cutoff: Annotated[
        str | None,
        Option(metavar="youden|0..1", help="Two classes: set it by Youden's index, or to this."),
    ] = None

    def keywords(self, labels: Any) -> dict[str, Any]:
        """As `discrim.report` takes them."""
        return vars(self) | {
            "costs": values.costs(self.costs),
            "positive": None if self.positive is None else values.label(self.positive, labels),
            "cutoff": values.number_or_word(self.cutoff),
        }


def report(
    data: Data,
    columns: ColumnOptions,
    method: MethodOptions,
    decision: DecisionOptions,
    layout: LayoutOptions,
    scene: SceneOptions,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="The page (.html), or every table whole (.xlsx)."
        ),
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="FILE", help="Also save the model, as .npz.")
    ] = None,
    folds: Annotated[
        int, Option(metavar="N", help="The folds, where leave-one-out has no closed form.")
    ] = 5,
    as_json: Json = False,
) -> None:
    """Choose a model, evaluate it on held-out rows, and write a web page or a workbook.

    \b
    discrim report wine.csv --label cultivar -o report.html
    discrim report loans.csv --label status --sensitivity 0.8 --model loans.npz
    discrim report scene.tif --areas training.geojson --label class -o report.html
    """
    from discrim.reporting.document import with_spelling

    _check_outputs(output, model, [*data, layout.labels, *scene.files])
    rows = _rows(data, columns, method, layout, scene)
    options = method.keywords(rows.y, read=isinstance(rows, discrim.Table))
    more = f" and {len(data) - 1:,} more" if len(data) > 1 else ""
    title = f"Discriminant analysis of {'standard input' if str(data[0]) == '-' else data[0].name}"
    options |= decision.keywords(rows.y)
    found = with_spelling(discrim.report(rows, folds=folds, title=title + more, **options), as_flag)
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
    from discrim.reporting.document import check_report_name

    check_output(page, inputs)
    check_model_output(model, inputs)
    if page is not None:
        check_report_name(page)
        if model is not None and model.resolve() == page.resolve():
            raise DataError(f"The report and the model cannot both be {page}. Name two files.")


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
