"""`sample_map`: stratified random points at which to check a map."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from discrim.errors import DataError, Keyword
from discrim.io.atomic import PathLike, check_not_input, replacing
from discrim.io.rasters.maps import Strata, open_map
from discrim.registry import integer
from discrim.util.arrays import Array

if TYPE_CHECKING:
    import polars as pl

_DEFAULT_SIZE = 500
#: Olofsson et al. advise 50 to 100 points in each rare class.
_LEAST_PER_CLASS = 50
#: The driver for each extension, and its options. GeoJSON is in longitude and latitude.
_FORMATS: dict[str, tuple[str, dict[str, str]]] = {
    ".gpkg": ("GPKG", {}),
    ".geojson": ("GeoJSON", {"RFC7946": "YES"}),
}


def sample_map(
    map: Any,
    out: PathLike | None = None,
    *,
    size: int | None = None,
    per_class: int | None = None,
    seed: int = 0,
) -> "pl.DataFrame":
    """Draw a stratified random sample of a map's pixels, with its classes as the strata.

    Label the points in a GIS, in their empty field "class", and give them to `assess`.

    Parameters
    ----------
    map : path, ClassMap or DataArray
        A raster of classes.
    out : path, optional
        A .gpkg or .geojson file for the points.
    size : int, default 500
        The number of points. They are allocated in proportion to the mapped pixels, except that
        each class gets at least 50, or an equal share if that is fewer.
    per_class : int, optional
        The number of points in every class, in place of `size`.
    seed : int, default 0
        The random seed.

    Returns
    -------
    polars.DataFrame
        A row for each point, in random order: its `id`, its `mapped` class, its pixel's `row` and
        `column`, and the `x` and `y` of that pixel's center.

    References
    ----------
    P. Olofsson et al., "Good practices for estimating area and assessing accuracy of land change",
    *Remote Sensing of Environment* 148 (2014), 42–57.

    Examples
    --------
    >>> areas = discrim.read_areas("scene.tif", "training.geojson", "class")
    >>> result = discrim.classify_raster(discrim.fit(areas, "qda"), "scene.tif", "map.tif")
    >>> discrim.sample_map("map.tif", "points.gpkg", per_class=30).shape
    (120, 6)
    """
    import polars as pl

    if size is not None and per_class is not None:
        raise DataError("Give ", Keyword("size"), " or ", Keyword("per_class"), ", not both.")
    rng = np.random.default_rng(integer(0).checked("seed", seed))
    with open_map(map) as strata:
        if out is not None:
            _check_output(Path(out), strata.scene.files)
        if per_class is None:
            sizes = allocate(strata.pixels, _DEFAULT_SIZE if size is None else size)
        else:
            sizes = np.minimum(integer(1).checked("per_class", per_class), strata.pixels)
        # In random order, the points that are labeled first are a random sample too.
        stratum, rows, columns = rng.permutation(_draw(strata, sizes, rng)).T
    grid, ids = strata.scene.grid, np.arange(1, len(rows) + 1)
    x, y = grid.coordinates(np.column_stack([columns, rows]) + 0.5).T
    points = pl.DataFrame(
        {"id": ids, "mapped": strata.classes[stratum], "row": rows, "column": columns}
        | {"x": x, "y": y}
    )
    if out is not None:
        _write_points(Path(out), points, grid.crs)
    return points


def allocate(pixels: Array, size: int) -> Array:
    """The sample size of each stratum: proportional, with a floor, and at most its pixels."""
    size = min(integer(len(pixels)).checked("size", size), int(pixels.sum()))
    least = np.minimum(min(_LEAST_PER_CLASS, size // len(pixels)), pixels)
    at_floor = np.zeros(len(pixels), bool)
    while True:
        rate = (size - least[at_floor].sum()) / max(1, pixels[~at_floor].sum())
        shares = np.where(at_floor, least, rate * pixels)
        if not (below := shares < least).any():
            break
        at_floor |= below
    sizes = shares.astype(np.int64)
    largest_remainders = np.argsort(sizes - shares, kind="stable")[: size - sizes.sum()]
    sizes[largest_remainders] += 1
    return sizes


def _draw(strata: Strata, sizes: Array, rng: np.random.Generator) -> Array:
    """The stratum, row and column of each point. Each stratum's are drawn without replacement."""
    pairs = zip(strata.pixels.tolist(), sizes.tolist(), strict=True)
    # Each point is a rank among its stratum's pixels, counted from the current window on.
    ranks, points = [rng.choice(total, n, replace=False) for total, n in pairs], []
    for window in strata.scene.windows():
        positions = strata.of(strata.scene.read(window))
        for stratum, own in enumerate(ranks):
            members = np.flatnonzero(positions == stratum)
            rows, columns = np.divmod(members[own[(own >= 0) & (own < len(members))]], window.width)
            found = [np.full(len(rows), stratum), rows + window.row_off, columns + window.col_off]
            points.append(np.column_stack(found))
            own -= len(members)
    return np.concatenate(points)


def _check_output(path: Path, inputs: list[str]) -> None:
    from discrim.io.rasters import shapes

    if path.suffix.lower() not in _FORMATS:
        raise DataError(f"Cannot write the points to {path}: name a .gpkg or .geojson file.")
    check_not_input(path, inputs)
    for layer in shapes.layers_of(path):
        fields = shapes.read_features(path, layer)[1]
        is_sample = set(fields) == {"id", shapes.MAPPED_FIELD, shapes.REFERENCE_FIELD}
        if not (is_sample and shapes.is_blank(fields[shapes.REFERENCE_FIELD]).all()):
            raise DataError(
                f"{path} holds labeled points or other features, which a new sample would "
                "replace. Name another file."
            )


def _write_points(path: Path, points: "pl.DataFrame", crs: Any) -> None:
    from discrim.io.rasters.shapes import MAPPED_FIELD, REFERENCE_FIELD, pyogrio, shapely

    driver, options = _FORMATS[path.suffix.lower()]
    if driver == "GeoJSON" and crs is None:
        raise DataError("GeoJSON needs a coordinate system, and the map has none. Name a .gpkg.")
    fields = {
        "id": points["id"].to_numpy(),
        MAPPED_FIELD: points["mapped"].cast(str).to_numpy(),
        REFERENCE_FIELD: np.full(len(points), None),
    }
    geometries = shapely.to_wkb(shapely.points(points["x", "y"].to_numpy()))
    with replacing(path) as draft:
        pyogrio.raw.write(
            str(draft),
            geometries,
            list(fields.values()),
            list(fields),
            layer=path.stem,
            driver=driver,
            geometry_type="Point",
            crs=crs and crs.to_wkt(version="WKT2_2019"),
            layer_options=options,
        )
