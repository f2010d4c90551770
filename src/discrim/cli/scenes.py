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
Bands = Annotated[
    str | None,
    Option(
        metavar="A,B,C",
        help="Scenes: the band for each of the model's features, by name or by number from 1.",
    ),
]

_SCENES = {".tif", ".tiff", ".vrt", ".jp2", ".img"}
_TABLES = {
    ".csv", ".tsv", ".tab", ".txt", ".data", ".gz", ".parquet", ".pq", ".npy", ".npz",
    ".xlsx", ".xlsm", ".xls", ".ods",
}  # fmt: skip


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
        from discrim.io.rasters.scene import is_raster
    except ImportError:
        return False
    return is_raster(first)


def training(
    paths: Sequence[Path],
    areas: Path | None,
    label: str | None = None,
    *,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    **options: Any,
) -> "Areas":
    """The scene's pixels within the training areas. `options` go to `read_areas`."""
    if areas is None:
        raise DataError(
            f"{paths[0]} is a scene, so it needs training areas. Give --areas polygons or "
            "points, with their --label, or a raster of labels."
        )
    from discrim.io.rasters import read_areas

    with progress("Reading the areas") as advance:
        return read_areas(
            paths, areas, label,
            features=_names(features), exclude=_names(exclude), progress=advance, **options,
        )  # fmt: skip


def predict(
    model: "Model",
    paths: Sequence[Path],
    out: Path | None,
    *,
    bands: str | None = None,
    **options: Any,
) -> "ClassMap":
    """Write the map. `options` go to `classify_raster`."""
    if out is None:
        raise DataError(f"{paths[0]} is a scene, so its map needs a file: add -o map.tif.")
    from discrim.io.rasters import classify_raster

    chosen = _names([bands] if bands else None)
    with progress("Classifying") as advance:
        return classify_raster(model, paths, out, bands=chosen, progress=advance, **options)


def _names(typed: Sequence[str] | None) -> list[str] | None:
    return [name.strip() for text in typed for name in text.split(",")] if typed else None
