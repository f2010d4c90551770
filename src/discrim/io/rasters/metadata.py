"""What a raster says about its bands, beyond what rasterio has attributes for."""

import re
from pathlib import PurePath
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.enums import ColorInterp

from discrim.io.rasters.arrays import ArrayRaster
from discrim.io.rasters.bands import sensor_band
from discrim.io.rasters.files import reading

#: GDAL's alpha of a fully opaque pixel, in each type of band.
_OPAQUE = (255, 32_767, 65_535)
#: Band files state no wavelength, but their names tell the sensor. Nominal centers, in nanometers.
_SENSORS = {
    r"T\d\d[A-Z]{3}_\d{8}T": {
        "B1": 443, "B2": 490, "B3": 560, "B4": 665, "B5": 705, "B6": 740, "B7": 783, "B8": 842,
        "B8A": 865, "B9": 945, "B10": 1375, "B11": 1610, "B12": 2190,
    },
    r"L[CO]0?[89]": {
        "B1": 443, "B2": 482, "B3": 561, "B4": 655, "B5": 865, "B6": 1609, "B7": 2201, "B8": 590,
        "B9": 1373, "B10": 10_895, "B11": 12_005,
    },
    r"L[TE]0?[457]": {
        "B1": 485, "B2": 560, "B3": 660, "B4": 830, "B5": 1650, "B6": 11_450, "B7": 2215,
    },
}  # fmt: skip


def alpha_band(dataset: Any) -> int | None:
    """The number of the band that holds transparency, if one does.

    GDAL tags the fourth of four byte bands as alpha unless told otherwise, so near infrared often
    bears the tag. True transparency is told by its values: mostly opaque where it is not clear.
    """
    if dataset.count == 1 or dataset.colorinterp[-1] != ColorInterp.alpha:
        return None
    with reading(dataset.name):
        sample = dataset.read(dataset.count, out_shape=(32, 256))
    opaque = np.count_nonzero(np.isin(sample, _OPAQUE))
    return int(dataset.count) if 2 * opaque >= np.count_nonzero(sample) else None


def bad_bands(dataset: Any) -> set[int]:
    """The numbers of the bands that an ENVI header's bad band list marks with 0."""
    flags = re.findall(r"[\d.]+(?:e[+-]?\d+)?", dataset.tags(ns="ENVI").get("bbl", ""), re.I)
    return {number for number, flag in enumerate(flags, 1) if not float(flag)}


def wavelength(dataset: Any, index: int) -> float | None:
    """A band's central wavelength in nanometers, if the file or its name tells it."""
    tags = {key.lower(): value for key, value in dataset.tags(index).items()}
    stated = tags.get("wavelength") or dataset.tags(index, ns="IMAGERY").get(
        "CENTRAL_WAVELENGTH_UM"
    )
    if stated and re.fullmatch(r"\d+(\.\d*)?", stated.strip()):
        # Files use nanometers or micrometers, and no optical band lies between their ranges.
        return float(stated) * (1000 if float(stated) < 100 else 1)
    stem = PurePath(dataset.name).stem
    centers = next((table for start, table in _SENSORS.items() if re.match(start, stem)), {})
    return centers.get(sensor_band(stem)) if dataset.count == 1 else None


def category_names(dataset: Any) -> dict[int, str]:
    """The name of each value of a classified raster, where it has names."""
    if isinstance(dataset, ArrayRaster):
        codes, names = (dataset.array.attrs.get(key, ()) for key in ("class_codes", "class_names"))
        return dict(zip(map(int, codes), names, strict=True))
    # rasterio has no attribute for them, but GDAL copies them into a virtual raster's XML.
    with rasterio.MemoryFile(ext=".vrt") as virtual:
        rasterio.shutil.copy(dataset, virtual.name, driver="VRT")
        categories = ElementTree.fromstring(virtual.read()).iter("Category")
    return {code: entry.text for code, entry in enumerate(categories) if entry.text}
