"""Options that several commands share.

A command takes a whole set by annotating one parameter with its class:

    def report(data: Data, columns: ColumnOptions, method: MethodOptions, layout: LayoutOptions):
        table = discrim.read_table(data, **columns.keywords(), **layout.keywords())
        discrim.fit(table.X, table.y, **method.keywords(table.y))
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, fields, is_dataclass, make_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from discrim.cli import scenes, values
from discrim.errors import DataError
from discrim.registry import METHODS, OPTIONS, option_help

Data = Annotated[
    list[Path],
    Argument(
        metavar="DATA",
        parser=scenes.data_path,
        show_default=False,
        help="Tables: CSV, TSV or text (gzipped too), xlsx, Parquet, SPSS, Stata, SAS, ARFF, "
        "libsvm or .npy; - for standard input. Or a scene: one raster, or a file for each band.",
    ),
]
ModelFile = Annotated[
    Path, Argument(metavar="MODEL", show_default=False, help="A model file, as fit writes it.")
]
Json = Annotated[bool, Option("--json", help="Print the results as JSON.")]
Priors = Annotated[
    str | None,
    Option(
        metavar="PRIORS",
        help="'equal', numbers in the order of the sorted classes (0.2,0.8), or a=0.2,b=0.8. "
        "Default: the model's. A fit takes the class proportions, or equal priors for a scene.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers, one task a file."),
]


def _option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


@dataclass(frozen=True)
class OptionSet:
    """Options that a command takes together."""

    def keywords(self) -> dict[str, Any]:
        """The options that were given, named as the Python interface names them."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class LayoutOptions(OptionSet):
    """How a table is written down, where the file does not settle that."""

    sheet: Annotated[str | None, _option("NAME", "The workbook's sheet: a name or a number.")] = (
        None
    )
    encoding: Annotated[str | None, _option("NAME", "The text encoding, such as cp1250.")] = None
    separator: Annotated[str | None, _option("CHAR", "A character, 'tab' or 'space'.")] = None
    decimal: Annotated[str | None, _option("CHAR", "The decimal mark: . or ,")] = None
    header: Annotated[int | None, _option("ROW", "The row of column names, or 0 for none.")] = None
    skip: Annotated[
        list[str] | None,
        _option("ROWS", "Rows to pass over, such as units and totals: 2,153 or 2-4."),
    ] = None
    labels: Annotated[
        Path | None, _option("FILE", "A label for each row: a .npy file, or text with one a line.")
    ] = None
    transpose: Annotated[
        bool | None, Option("--transpose", help="The samples are the table's columns.")
    ] = None
    na: Annotated[
        list[str] | None, _option("MARKS", "More marks of a missing cell, such as unknown,-1.")
    ] = None
    keep_codes: Annotated[
        bool | None, Option("--keep-codes", help="Never take a number such as -999 as missing.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, with each mark of `--na` by itself."""
        marks = [mark for marks in self.na or () for mark in marks.split(",")]
        return super().keywords() | ({"na": marks} if marks else {})


@dataclass(frozen=True)
class ColumnOptions(OptionSet):
    """Which columns of a table play which part. A column goes by name, or by number from 1."""

    label: Annotated[
        str | None,
        _option("COLUMN", "The classes. For a scene, the field of --areas.", "--label", "-l"),
    ] = None
    features: Annotated[
        list[str] | None,
        _option(
            "COLUMNS",
            "The features, as a,b,c. Default: all but identifiers, dates and remarks.",
        ),
    ] = None
    exclude: Annotated[list[str] | None, _option("COLUMNS", "Columns or bands to leave out.")] = (
        None
    )
    weights: Annotated[str | None, _option("COLUMN", "How many times each row counts.")] = None
    groups: Annotated[
        str | None, _option("COLUMN", "Marks repeated measures, which folds keep together.")
    ] = None


@dataclass(frozen=True)
class SceneOptions(OptionSet):
    """Where a scene's training pixels lie."""

    areas: Annotated[
        list[str] | None,
        _option("FILE", "Scenes: training polygons, points or a raster of labels. Repeat to add."),
    ] = None
    mask: scenes.Masks = None
    mask_values: scenes.MaskValues = None
    all_touched: Annotated[
        bool, Option("--all-touched", help="Scenes: take every pixel that a polygon touches.")
    ] = False
    layer: scenes.Layer = None
    nodata: scenes.Nodata = None

    @property
    def files(self) -> list[Path]:
        """The inputs that these options name."""
        return [Path(name) for names in (self.areas, self.mask) for name in names or ()]


@dataclass(frozen=True)
class _MethodAndPriors:
    method: Annotated[
        str | None,
        _option(
            "METHOD",
            f"{', '.join(METHODS)}. The default is auto. "
            "Maximum likelihood is qda, and Mahalanobis distance is lda.",
            "--method",
            "-m",
        ),
    ] = None
    priors: Priors = None

    def keywords(self, labels: Iterable[Any] = (), *, read: bool = False) -> dict[str, Any]:
        """The options that were given, `method` among them, as keywords for `discrim.fit`.

        The class names in `--priors` take the type of `labels`, of which one is enough. If
        the rows were `read` under `reading`, their columns are already categorical.
        """
        given = {name: value for name, value in vars(self).items() if value is not None}
        if read:
            given.pop("categorical", None)
        for name in given.keys() & OPTIONS:
            given[name] = values.typed(given[name], OPTIONS[name].values)
        return given | ({"priors": values.priors(self.priors, labels)} if self.priors else {})

    def reading(self) -> dict[str, Any]:
        """The keywords with which `read_table` gives the rows and columns that this fit takes."""
        from discrim.settings import as_settings

        given = self.keywords()
        settings = as_settings(self.method or "auto", missing=given.get("missing"))
        return {"missing": settings["missing"] or "drop", "categorical": given.get("categorical")}


def _flag(name: str) -> tuple[str, Any, None]:
    """The field of `MethodOptions` for an option of the registry."""
    option, flag = OPTIONS[name], "--" + name.replace("_", "-")
    kind: Any = list[str] if option.values.type is list else option.values.type
    if option.values.type is bool and option.default:
        flag += f"/--{option.negation or 'no-' + flag[2:]}"
    return (
        name,
        Annotated[kind | None, _option(option.values.metavar, option_help(name), flag)],
        None,
    )


if TYPE_CHECKING:
    MethodOptions = _MethodAndPriors
else:
    #: The method, its priors, and every option of the registry.
    MethodOptions = make_dataclass(
        "MethodOptions", map(_flag, OPTIONS), bases=(_MethodAndPriors,), frozen=True
    )


def refuse_unused(purpose: str, given: dict[str, Any]) -> None:
    """Refuse options that serve another kind of data, rather than ignore them."""
    for name, value in given.items():
        if value is not None and value is not False:
            raise DataError(f"--{name.replace('_', '-')} applies only to {purpose}.")


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it, with the fields of each option set as parameters."""
    own = inspect.signature(command, eval_str=True).parameters
    sets: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }
    parameters = [p for name, p in own.items() if name not in sets]
    for kind in sets.values():
        parameters += inspect.signature(kind).parameters.values()
    # Help lists the options that most uses need first.
    parameters.sort(key=lambda p: p.name not in ("label", "method", "output"))

    @wraps(command)
    def call(**given: Any) -> None:
        gathered = {
            name: kind(**{field.name: given.pop(field.name) for field in fields(kind)})
            for name, kind in sets.items()
        }
        command(**given, **gathered)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    vars(call)["__signature__"] = signature
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    return call
