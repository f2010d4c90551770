"""`discrim boundary` and `discrim plot`, from a model file or from typed Gaussians."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import discrim
from discrim.cli import values
from discrim.cli.messages import check_output, print_json, print_text, tell
from discrim.cli.options import Json, LayoutOptions, Priors
from discrim.cli.points import classified, point_text
from discrim.errors import DataError

if TYPE_CHECKING:
    from discrim.geometry import Boundary
    from discrim.model.model import Model

_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".tif", ".tiff")
#: With more classes than this, `boundary` asks for one pair.
_MOST_CLASSES = 30

Between = Annotated[
    tuple[str, str] | None, Option(metavar="A B", show_default=False, help="Two classes, by name.")
]


@dataclass(frozen=True)
class Typed:
    """Gaussians as typed, in place of a model file."""

    mean: Annotated[
        list[str] | None, Option(metavar="2,3", help="A class's mean. Give one for each class.")
    ] = None
    cov: Annotated[
        list[str] | None,
        Option(
            metavar='"2,1;1,2"',
            help="A covariance by rows, or one variance. Give one for all or one for each class.",
        ),
    ] = None
    priors: Priors = None
    costs: values.Costs = None
    classes: Annotated[
        str | None, Option(metavar="A,B", help="Names for the typed classes. Default: 0, 1, ...")
    ] = None

    def model(self, path: Path | None) -> "Model":
        """The model in the file or the one typed, under any priors and costs that were given."""
        model = self._under_priors(path)
        return model if self.costs is None else model.with_costs(values.costs(self.costs))

    def _under_priors(self, path: Path | None) -> "Model":
        if path is not None:
            if self.mean or self.cov or self.classes:
                raise DataError("Give a model file, or --mean and --cov, but not both.")
            model = discrim.load(path)
            priors = values.priors(self.priors, model.classes)
            return model if priors is None else model.with_priors(priors)
        if not self.mean or not self.cov:
            raise DataError(
                'Give a model file, or Gaussians such as --mean 2,3 --mean 6,5 --cov "2,1;1,2".'
            )
        means = [values.numbers(text, "--mean") for text in self.mean]
        covariances = [_covariance(text, len(means[0])) for text in self.cov]
        names = None if self.classes is None else _names(self.classes)
        priors = values.priors(self.priors, names or [0])
        return discrim.from_gaussians(means, covariances, priors, names)


def boundary(
    typed: Typed,
    path: Annotated[
        Path | None,
        Argument(
            metavar="MODEL",
            show_default=False,
            help="A model file. Without one, --mean and --cov give Gaussians, with equal priors.",
        ),
    ] = None,
    between: Between = None,
    point: Annotated[
        list[str] | None,
        Option(metavar="4,1/2", help="Classify this point, showing each g(x). It may be repeated."),
    ] = None,
    digits: Annotated[int, Option(metavar="N", min=1, max=17, help="Significant digits.")] = 6,
    latex: Annotated[bool, Option("--latex", help="Write the equations as LaTeX.")] = False,
    as_json: Json = False,
) -> None:
    """Print the exact boundary between each pair of classes, or the pair named.

    The first class of a pair is chosen where the left side of the equation is positive.
    """
    check_output(None, [path])
    model = typed.model(path)
    if between is None and len(model.classes) > _MOST_CLASSES:
        raise DataError(f"There are {len(model.classes):,} classes. Name two with --between A B.")
    pairs = [_pair(between, model)] if between else list(combinations(model.classes, 2))
    if point and model.classifier.decision_rule.polynomial() is None and between is None:
        pairs = []  # Such boundaries have no equations, but the point still has an answer.
    found = [discrim.boundary(model, a, b) for a, b in pairs]
    points = [classified(model, values.numbers(text, "--point")) for text in point or ()]
    # Fitted Gaussians are not the truth, so their Bayes error would flatter the model.
    error = discrim.bayes_error(model) if path is None else None
    if as_json:
        boundaries = [each.to_dict() for each in found]
        print_json(
            {"boundaries": boundaries, "bayes_error": error and vars(error), "points": points}
        )
        return
    parts = [_described(each, digits, latex) for each in found]
    parts += [point_text(each, digits) for each in points]
    if error is not None:
        parts.append(f"Bayes error{'' if model.costs is None else ', whatever the costs'}: {error}")
    print_text("\n\n".join(parts))


def plot(
    typed: Typed,
    layout: LayoutOptions,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FILE", help="The figure: PNG, PDF, SVG, JPEG or TIFF."),
    ],
    paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="FILES",
            show_default=False,
            help="The model file, unless --mean is given, then any tables.",
        ),
    ] = None,
    label: Annotated[
        str | None,
        Option("--label", "-l", metavar="COLUMN", help="The classes that color the rows."),
    ] = None,
    features: Annotated[
        str | None,
        Option(metavar="A,B", help="One to three features to draw, by name or number from 1."),
    ] = None,
    axes: Annotated[
        str | None, Option(metavar="1,3", help="One or two canonical axes to draw, from 1.")
    ] = None,
    loadings: Annotated[
        bool, Option("--loadings", help="Draw the features as arrows on the canonical plane.")
    ] = False,
    guides: Annotated[
        str | None, Option(metavar="NAMES", help="Any of means,bisector,normal, or all.")
    ] = None,
    between: Between = None,
    limits: Annotated[
        str | None, Option(metavar='"0,8;-1,9"', help="Low and high for each axis.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="A title.")] = None,
    dpi: Annotated[int, Option(metavar="N", min=30, max=1200, help="Dots an inch.")] = 200,
) -> None:
    """Draw a model's regions and boundaries, with the rows of any tables.

    More than three features are drawn on the canonical plane.
    """
    from matplotlib.figure import Figure

    from discrim.io.atomic import replacing
    from discrim.util.text import printable

    data = list(paths or [])
    check_output(output, [*data, layout.labels])
    if output.suffix.lower() not in _FORMATS:
        raise DataError(f"Cannot write {output}: a figure's name ends in {', '.join(_FORMATS)}.")
    model = typed.model(data.pop(0) if data and not typed.mean else None)
    X, y = _rows(model, data, label, layout)
    figure = Figure(figsize=(6.4, 5.2), layout="constrained")
    ax = discrim.plot(
        model,
        X,
        y,
        figure,
        features=None if features is None else [_feature(name, model) for name in _names(features)],
        axes=None if axes is None else [values.label(name, [0]) for name in _names(axes)],
        loadings=loadings,
        guides=guides is not None and (guides == "all" or _names(guides)),
        pair=between and _pair(between, model),
        limits=None if limits is None else values.matrix(limits, "--limits"),
    )
    ax.set_title("\n".join(map(printable, (title or "").splitlines())), parse_math=False)
    with replacing(output) as temporary:
        figure.savefig(temporary, dpi=dpi, bbox_inches="tight")
    tell(f"Wrote {output}.")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _covariance(text: str, d: int) -> list[list[float]]:
    rows = values.matrix(text, "--cov")
    if list(map(len, rows)) == [1]:
        return [[rows[0][0] if i == j else 0.0 for j in range(d)] for i in range(d)]
    if list(map(len, rows)) != [d] * d:
        raise DataError(
            f"--cov takes one variance, or {d} rows of {d} numbers with semicolons between the "
            f"rows, not {text!r}."
        )
    return rows


def _pair(names: tuple[str, str], model: "Model") -> tuple[Any, Any]:
    return values.label(names[0], model.classes), values.label(names[1], model.classes)


def _feature(name: str, model: "Model") -> str | int:
    numbered = name.isdecimal() and 1 <= float(name) <= model.n_features
    return int(name) - 1 if numbered and name not in (model.features or ()) else name


def _rows(
    model: "Model", data: list[Path], label: str | None, layout: LayoutOptions
) -> tuple[Any, Any]:
    if not data:
        if label is not None or layout.keywords():
            raise DataError("--label and the table's options describe DATA, so name a table too.")
        return None, None
    table = discrim.read_table(data, label, inputs=model.inputs, **layout.keywords())
    for note in table.notes:
        tell(note)
    if table.y is None:
        tell("The rows are gray. To color them by class, name its column with --label.")
        return table.X, None
    # A table of some of the classes may read as numbers where the whole set read as text.
    text = isinstance(model.classes[0], str) and not isinstance(table.y[0], str)
    return table.X, table.y.astype(str) if text else table.y


def _described(found: "Boundary", digits: int, latex: bool) -> str:
    from discrim.util.text import printable

    lines = [printable(f"{found.classes[0]} against {found.classes[1]}: {found.name}")]
    if found.kind in ("empty", "everywhere"):
        return f"{lines[0]}\n  {str(found).partition(': ')[2]}"
    lines.append(found.latex(digits) if latex else found.equation(digits))
    for name in ("normal", "x0", "center", "axes"):
        if (vector := getattr(found, name)) is not None and len(vector) <= 20:
            # A point far from the origin needs its leading digits as well as those asked for.
            shown = (
                f"{v + 0.0:.{min(17, max(digits, len(f'{abs(v):.0f}') + 2))}g}" for v in vector
            )
            lines.append(f"{name}: ({', '.join(shown)})")
    return "\n  ".join(lines)
