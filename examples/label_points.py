"""Label the validation points of the synthetic scene: python label_points.py points.gpkg

For a real map, a person does this in a GIS, from field visits or finer imagery. Here the true
classes are known: make_scene.py wrote them to reference.tif.
"""

import sys

import numpy as np
import pyogrio.raw
import rasterio
import shapely

CLASSES = np.array(["", "crops", "forest", "town", "water"], object)


def main(path):
    """Fill in the field "class" of the points, which are in the scene's coordinate system."""
    meta, _, points, columns = pyogrio.raw.read(path)
    with rasterio.open("reference.tif") as reference:
        places = shapely.get_coordinates(shapely.from_wkb(points))
        codes = np.concatenate(list(reference.sample(places)))
    fields = dict(zip(meta["fields"], columns, strict=True)) | {"class": CLASSES[codes]}
    pyogrio.raw.write(
        path, points, list(fields.values()), list(fields), crs=meta["crs"], geometry_type="Point"
    )


if __name__ == "__main__":
    main(sys.argv[1])
