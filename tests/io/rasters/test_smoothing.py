"""The majority filter, against a pixel-by-pixel count."""

import numpy as np
import pytest
from scipy import ndimage

import discrim
from discrim import DataError, classify_raster


def majority(codes, width, n_classes):
    def vote(near):
        own, counts = near[len(near) // 2], np.bincount(near.astype(int))[: n_classes + 1]
        return own if own > n_classes or counts[int(own)] == counts.max() else counts.argmax()

    return ndimage.generic_filter(codes, vote, width, mode="constant", cval=n_classes + 1)


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize(("width", "n_classes"), [(1, 3), (3, 3), (5, 9), (3, 300), (41, 3)])
def test_windows_give_the_filter_of_the_whole_map(write, read, tmp_path, width, n_classes):
    classes = np.arange(1, n_classes + 1)
    model = discrim.from_templates(classes[:, None] + 0.0, classes=classes)
    # 0 is nodata, and the last value is rejected.
    values = np.random.default_rng(0).choice([0, *classes, 999], (50, 45)).astype("uint16")
    scene, out = write("noisy.tif", values, nodata=0), tmp_path / "map.tif"
    classify_raster(model, scene, out, max_distance=5)
    expected = majority(read(out), width, n_classes)
    found = classify_raster(model, scene, out, max_distance=5, smooth=width)
    assert np.array_equal(read(out), expected)
    assert found.pixels.tolist() == [np.count_nonzero(expected == k) for k in classes]


@pytest.mark.parametrize("width", [0, 4, 2.5, -3])
def test_the_width_must_be_odd(land, mapped, width):
    with pytest.raises(DataError, match="odd number"):
        mapped(land.path, smooth=width)
