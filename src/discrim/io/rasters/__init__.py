"""Scenes: training pixels, maps from models, and their accuracy. Needs the extra `raster`."""

from discrim.errors import require

require("rasterio", "raster")

from discrim.io.rasters.areas import Areas, read_areas  # noqa: E402
from discrim.io.rasters.assessment import assess  # noqa: E402
from discrim.io.rasters.mapping import classify_raster  # noqa: E402
from discrim.io.rasters.sampling import sample_map  # noqa: E402
from discrim.io.rasters.summary import ClassMap  # noqa: E402

__all__ = ["Areas", "ClassMap", "assess", "classify_raster", "read_areas", "sample_map"]
