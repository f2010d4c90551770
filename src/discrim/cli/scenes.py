"""What `fit`, `predict` and `report` do when their data is a scene."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from discrim.cli.messages import progress
from discrim.errors import DataError

if TYPE_CHECKING:
    from discrim.io.rasters import Areas, ClassMap
    from discrim.model.model import Model

Layer = Annotated[
    str | None, Option(metavar="NAME", help="The layer of --areas, if the file has several.")
]
Nodata = Annotated[
    float | None,
    Option(metavar="NUMBER", help="Scenes: a fill value that the files do not declare."),
]
_MASK_HELP = (
    "Scenes: pixels to leave out. A raster that is nonzero on them, Sentinel-2's SCL, Landsat's "
    "QA_PIXEL, or the name of such a band."
)
Mask = Annotated[str | None, Option(metavar="FILE", help=_MASK_HELP)]
Masks = Annotated[list[str] | None, Option(metavar="FILE", help=f"{_MASK_HELP} One a scene.")]
MaskValues = Annotated[
    str | None,
    Option(metavar="A,B,C", help="Scenes: the values of --mask to exclude, in place of the usual."),
]
Smooth = Annotated[
    int | None, Option(metavar="WIDTH", help="Scenes: a majority filter this wide, such as 3.")
]
Bands = Annotated[
    str | None,
    Option(
        metavar="A,B,C",
        help="Scenes: the band for each of the model's features, by name or by number from 1.",
    ),
]

_SCENES = {".tif", ".tiff", ".vrt", ".jp2", ".img", ".hdr"}
_TABLES = {
    ".csv", ".tsv", ".tab", ".txt", ".data", ".gz", ".parquet", ".pq", ".npy", ".npz",
    ".xlsx", ".xlsm", ".xls", ".ods",
}  # fmt: skip


class DataPath(type(Path())):  # type: ignore[misc]
    """A path that keeps its spelling, since GDAL's /vsizip//folder/a.zip needs both slashes."""

    spelling: str


def data_path(text: str) -> Path:
    """The path of a command's data."""
    path = DataPath(text)
    path.spelling = str(text)
    return path


def _spelled(paths: Sequence[Path]) -> list[str]:
    return [getattr(path, "spelling", str(path)) for path in paths]


def is_scene(paths: Sequence[Path], out: Path | None = None) -> bool:
    """Whether the data is a scene. GDAL is asked only where no extension settles it."""
    first = Path(paths[0])
    if any(path.suffix.lower() in _SCENES for path in (first, out or first)):
        return True
    # A pipe can be read only once, so it is never probed.
    piped = str(first) == "-" or first.is_fifo() or first.is_char_device()
    if piped or first.suffix.lower() in _TABLES:
        return False
    try:
        from discrim.io.rasters.files import is_raster
    except ImportError:
        return False
    return is_raster(_spelled(paths)[0])


def training(
    paths: Sequence[Path],
    areas: Sequence[str] | None,
    label: str | None = None,
    *,
    mask: list[str] | None = None,
    mask_values: str | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    **options: Any,
) -> "Areas":
    """The scene's pixels within the training areas. `options` go to `read_areas`."""
    if not areas:
        raise DataError(
            f"{paths[0]} is a scene, so it needs training areas. Give --areas polygons or "
            "points, with their --label, or a raster of labels."
        )
    from discrim.io.rasters import read_areas

    with progress("Reading the areas") as advance:
        return read_areas(
            _spelled(paths), areas, label, mask=mask or None, mask_values=_integers(mask_values),
            features=_names(features), exclude=_names(exclude), progress=advance, **options,
        )  # fmt: skip


def predict(
    model: "Model",
    paths: Sequence[Path],
    out: Path | None,
    *,
    bands: str | None = None,
    mask_values: str | None = None,
    **options: Any,
) -> "ClassMap":
    """Write the map. `options` go to `classify_raster`."""
    if out is None:
        raise DataError(f"{paths[0]} is a scene, so its map needs a file: add -o map.tif.")
    from discrim.io.rasters import classify_raster

    options |= {"bands": _names([bands] if bands else None), "mask_values": _integers(mask_values)}
    with progress("Classifying") as advance:
        found: ClassMap = classify_raster(model, _spelled(paths), out, progress=advance, **options)
    return found


def _integers(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise DataError(
            f"--mask-values takes whole numbers, such as 3,8,9; got {text!r}."
        ) from None


def _names(typed: Sequence[str] | None) -> list[str] | None:
    return [name.strip() for text in typed for name in text.split(",")] if typed else None
