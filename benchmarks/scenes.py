"""A scene classified file to file, beside the time to only read it and write a like map.

    python -m benchmarks.scenes [SIZE] [--compress deflate none]

The scene is SIZE × SIZE × 6 uint16, tiled, with eight overlapping classes in patches and a corner
of nodata. It is written to the temporary folder, and read back from the system's file cache.

The floor reads every band in the same windows, and writes the finished map from memory with the
same GDAL settings, through the same replace-and-sync. Each row runs in a fresh process, whose first
call bears the imports and the loading of kernels. Times are the best of the calls after it.
"""

import argparse
import logging
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import rasterio

import discrim
from benchmarks.timing import best_time, header, row, shown
from discrim.io.atomic import replacing
from discrim.io.rasters.files import gdal_settings
from discrim.io.rasters.outputs import profile
from discrim.io.rasters.scene import TILE, open_scene

N_BANDS, N_CLASSES, PATCH = 6, 8, 64
IN_MEMORY_SIZE = 1000
#: How long each side may go on trying for its best time.
SECONDS = 8
#: Each method, and Spectral Python's classifier of the same rule where it has one.
METHODS = {
    "minimum-distance": None,
    "lda": "MahalanobisDistanceClassifier",
    "qda": "GaussianClassifier",
}


def pixels(height, width, seed):
    """Rows × columns × bands of uint16, and each pixel's class from 1."""
    world, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    means = world.normal(3000, 250, (N_CLASSES, N_BANDS)).astype(np.float32)
    deviations = world.uniform(80, 200, (N_CLASSES, N_BANDS)).astype(np.float32)
    patches = rng.integers(N_CLASSES, size=(height // PATCH + 1, width // PATCH + 1))
    classes = patches.repeat(PATCH, axis=0).repeat(PATCH, axis=1)[:height, :width]
    noise = rng.standard_normal((height, width, N_BANDS), np.float32)
    noise += rng.standard_normal((height, width, 1), np.float32)
    return (means[classes] + deviations[classes] * noise).astype(np.uint16), classes + 1


def write_scene(path, size, compress):
    """Write the scene, a row of tiles at a time."""
    transform = rasterio.Affine(10, 0, 400_000, 0, -10, 5_000_000)
    with gdal_settings(), rasterio.open(
        path, "w", "GTiff", size, size, N_BANDS, "EPSG:32633", transform, "uint16", 0,
        tiled=True, compress=compress, bigtiff="if_safer",
    ) as scene:  # fmt: skip
        for top in range(0, size, TILE):
            values, _ = pixels(height := min(TILE, size - top), size, top + 1)
            values[np.add.outer(top + np.arange(height), np.arange(size)) < size // 4] = 0
            scene.write(values.transpose(2, 0, 1), window=((top, top + height), (0, size)))


def write_mask(path, size):
    """Write a scene classification at half the resolution, with a tenth of it under cloud."""
    transform, side = rasterio.Affine(20, 0, 400_000, 0, -20, 5_000_000), size // 2
    cloudy = np.random.default_rng(2).random((side // PATCH + 1,) * 2) < 0.1
    values = np.where(cloudy, 9, 4).astype(np.uint8).repeat(PATCH, axis=0).repeat(PATCH, axis=1)
    with rasterio.open(
        path, "w", "GTiff", side, side, 1, "EPSG:32633", transform, "uint8", tiled=True
    ) as mask:
        mask.write(values[:side, :side], 1)


def fitted(method):
    """A model of the scene's classes."""
    values, classes = pixels(512, 512, 0)
    return discrim.fit(values.reshape(-1, N_BANDS), classes.ravel(), method, priors="equal")


def peak_bytes():
    """The most memory that this process has held."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":
        # Here getrusage would count the parent's peak too.
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def classifying(folder, model, options):
    """Time `classify_raster`. Gives the first and best seconds, and the peak memory."""
    start, paths = time.perf_counter(), (folder / "scene.tif", folder / "map.tif")
    call = partial(discrim.classify_raster, model, *paths, **options)
    call()
    return time.perf_counter() - start, best_time(call, SECONDS), peak_bytes()


def floor(folder):
    """The best seconds to read the scene and write the last map again, with no classifying."""
    with rasterio.open(folder / "map.tif") as made:
        codes, nodata = made.read(), made.nodata

    def copy():
        with (
            open_scene(folder / "scene.tif") as scene,
            replacing(folder / "floor.tif") as draft,
            rasterio.open(draft, "w", **profile(scene, codes.dtype, nodata)) as out,
        ):
            for window in scene.windows():
                scene.datasets[0].read(window=window)
                out.write(codes[:, *window.toslices()], window=window)

    return best_time(copy, SECONDS)


def in_fresh_process(function, *arguments):
    """The function's result, from a process that has loaded and cached nothing."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def file_to_file(size, compress):
    """Print each method's time beside the floor's."""
    print(f"\n{size:,} x {size:,} x {N_BANDS} uint16, compression {compress}, file to file")
    header("method", "first call", "best", "read and write", "ratio", "peak memory")
    cases = [(method, method, {}) for method in METHODS]
    cases.append(("qda, reject=0.01", "qda", {"reject": 0.01}))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_scene(folder / "scene.tif", size, compress)
        write_mask(folder / "SCL.tif", size)
        everything = {"reject": 0.01, "mask": folder / "SCL.tif", "smooth": 3}
        cases.append(("qda, reject, mask, smooth", "qda", everything))
        for title, method, options in cases:
            first, best, peak = in_fresh_process(classifying, folder, fitted(method), options)
            least = in_fresh_process(floor, folder)
            times = map(shown, (first, best, least))
            row(title, *times, f"{best / least:.2f}", f"{peak / 1e6:.0f} MB")


def in_memory(size):
    """Print the time of `predict` beside that of Spectral Python's classifiers."""
    import spectral

    spectral.settings.show_progress = False
    logging.getLogger("spectral").setLevel(logging.WARNING)
    training = spectral.create_training_classes(*pixels(512, 512, 0))
    image, _ = pixels(size, size, 1)
    print(f"\n{size:,} x {size:,} x {N_BANDS} uint16, in memory")
    header("method", "discrim", "Spectral Python", "times faster", "same labels")
    for method, peer in METHODS.items():
        if peer:
            ours = partial(fitted(method).predict, image.reshape(-1, N_BANDS))
            theirs = partial(getattr(spectral, peer)(training).classify_image, image)
            a, b = best_time(ours), best_time(theirs, SECONDS)
            same = np.mean(ours() == theirs().ravel())
            row(method, shown(a), shown(b), f"{b / a:.1f}", f"{same:.3%}")


def main():
    """Run both comparisons."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("size", nargs="?", type=int, default=10_000, help="rows and columns")
    parser.add_argument("--compress", nargs="+", default=["deflate", "none"], help="of the scene")
    given = parser.parse_args()
    if slowing := {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & set(os.environ):
        parser.error(f"unset {' and '.join(sorted(slowing))}, which would slow the peer")
    for compress in given.compress:
        file_to_file(given.size, compress)
    in_memory(min(given.size, IN_MEMORY_SIZE))


if __name__ == "__main__":
    main()
