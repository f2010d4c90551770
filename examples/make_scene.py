"""Write a small synthetic scene into the current folder.

    scene.tif         four bands in one file
    bands/            a hazier date, as a file for each band, with a coarser B11 and a mask, SCL
    training.geojson  labeled polygons
    reference.tif     the true class of every pixel

Nothing here was observed: the landscape is smoothed noise, and each class's spectrum is a made-up
Gaussian. As in a real scene, a corner has no data, and one cloud belongs to no class.
"""

import json
from pathlib import Path

import numpy as np
import rasterio
from rasterio import Affine, warp
from scipy import ndimage

SHAPE = (300, 400)
CRS = "EPSG:32633"
TRANSFORM = Affine(30, 0, 500_000, 0, -30, 5_000_000)
BANDS = ("blue", "green", "red", "nir")
#: Each class's mean reflectance times 10,000, and its deviation, from low ground to high.
SPECTRA = {
    "water": ([600, 520, 380, 300], 50),
    "town": ([1150, 1250, 1400, 2200], 220),
    "crops": ([620, 900, 760, 3300], 160),
    "forest": ([420, 620, 450, 2900], 90),
}
SQUARES_A_CLASS, SIDE = 6, 7
#: Sentinel-2's names of the four bands, and each class's mean in its shortwave infrared.
BAND_FILES, SHORTWAVE = ("B02", "B03", "B04", "B08"), np.array([150, 2300, 1750, 1550])
#: Values of Sentinel-2's scene classification.
VEGETATION, CLOUD = 4, 9
OUTPUTS = ("scene.tif", "bands", "training.geojson", "reference.tif")


def landscape(rng):
    """Each pixel's class, and where the cloud is."""
    ground = ndimage.gaussian_filter(rng.normal(size=SHAPE), 18)
    rows, columns = np.indices(SHAPE)
    cloud = np.hypot(rows - 80, (columns - 300) / 1.7) < 20
    return np.digitize(ground, np.quantile(ground, [0.15, 0.35, 0.7])), cloud


def reflectance(cover, cloud, rng):
    """Bands × rows × columns. A pixel's bands share part of their noise, as brightness does."""
    means, deviations = (np.array(part) for part in zip(*SPECTRA.values(), strict=True))
    noise = rng.normal(size=(*SHAPE, len(BANDS))) + rng.normal(size=(*SHAPE, 1))
    values = means[cover] + deviations[cover, None] * noise
    values[cloud] += 5000
    return values.clip(1).astype(np.uint16).transpose(2, 0, 1)


def squares(pure, name, rng):
    """GeoJSON features, in longitude and latitude, that lie apart within the mask `pure`."""
    free = ndimage.minimum_filter(pure, SIDE + 2, mode="constant")
    for _ in range(SQUARES_A_CLASS):
        row, column = rng.choice(np.argwhere(free))
        free[max(0, row - 15) : row + 15, max(0, column - 15) : column + 15] = False
        steps = SIDE * np.array([[0, 1, 1, 0, 0], [0, 0, 1, 1, 0]]) - SIDE // 2
        xs, ys = rasterio.transform.xy(TRANSFORM, row + steps[0], column + steps[1], offset="ul")
        ring = np.column_stack(warp.transform(CRS, "EPSG:4326", xs, ys)).round(7).tolist()
        geometry = {"type": "Polygon", "coordinates": [ring]}
        yield {"type": "Feature", "properties": {"class": name}, "geometry": geometry}


def write(path, values, names=None, pixel=1):
    """Write bands × rows × columns, whose pixels are `pixel` times as wide as the scene's."""
    transform = Affine(30 * pixel, 0, TRANSFORM.c, 0, -30 * pixel, TRANSFORM.f)
    with rasterio.open(
        path, "w", "GTiff", *values.shape[::-1], CRS, transform, values.dtype, 0
    ) as raster:
        raster.write(values)
        raster.update_tags(TIFFTAG_IMAGEDESCRIPTION="A synthetic scene")
        if names:
            raster.descriptions = names


def write_band_files(values, cover, cloud, rng):
    """Write the scene as satellites deliver theirs: a file a band, at two resolutions."""

    def coarse(plane):
        return plane.reshape(1, SHAPE[0] // 2, 2, SHAPE[1] // 2, 2)

    Path("bands").mkdir()
    for name, band in zip(BAND_FILES, values, strict=True):
        haze = 1500 * ndimage.gaussian_filter(rng.normal(size=SHAPE), 3)
        write(f"bands/{name}.tif", (band + haze).clip(1).astype(np.uint16)[None] * (band > 0))
    observed = coarse(values[0] > 0).all(axis=(2, 4))
    shortwave = coarse(SHORTWAVE[cover] + 3000 * cloud + rng.normal(0, 400, SHAPE)).mean(
        axis=(2, 4)
    )
    write("bands/B11.tif", shortwave.clip(1).astype(np.uint16) * observed, pixel=2)
    quality = np.where(coarse(cloud).any(axis=(2, 4)), CLOUD, VEGETATION)
    write("bands/SCL.tif", quality.astype(np.uint8) * observed, pixel=2)


def main():
    """Write the files. Older ones are never replaced, since they may be a real scene's."""
    if taken := [name for name in OUTPUTS if Path(name).exists()]:
        raise SystemExit(f"{taken[0]} already exists. Remove it, or run this in another folder.")
    rng = np.random.default_rng(0)
    cover, cloud = landscape(rng)
    observed = np.indices(SHAPE).sum(axis=0) >= 60
    values = reflectance(cover, cloud, rng) * observed
    write("scene.tif", values, BANDS)
    codes = 1 + np.argsort(np.argsort(list(SPECTRA)))  # from 1, in alphabetical order
    write("reference.tif", codes[cover][None].astype(np.uint8))
    features = [
        feature
        for k, name in enumerate(SPECTRA)
        for feature in squares((cover == k) & observed & ~cloud, name, rng)
    ]
    collection = {"type": "FeatureCollection", "name": "synthetic", "features": features}
    Path("training.geojson").write_text(json.dumps(collection), encoding="utf-8")
    write_band_files(values, cover, cloud, rng)
    print(f"Wrote the synthetic {', '.join(OUTPUTS)}.")


if __name__ == "__main__":
    main()
