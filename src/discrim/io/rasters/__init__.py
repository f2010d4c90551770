"""Scenes: training pixels from areas, and maps from models. Needs the extra `raster`."""

from discrim.errors import require

require("rasterio", "raster")

from discrim.io.rasters.areas import Areas, read_areas  # noqa: E402
from discrim.io.rasters.mapping import classify_raster  # noqa: E402
from discrim.io.rasters.summary import ClassMap  # noqa: E402

__all__ = ["Areas", "ClassMap", "classify_raster", "read_areas"]
