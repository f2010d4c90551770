"""Discriminant analysis: Gaussian classifiers, linear machines and their exact boundaries.

Public names are imported on first use, so `import discrim` costs next to nothing.
"""

from importlib.util import find_spec

import lazy_loader

__version__ = "0.1.0"

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# Without the extra, `import *` and `help` pass over its names, and each says how to install it.
_RASTER = ("Areas", "ClassMap", "assess", "classify_raster", "read_areas", "sample_map")
__all__ = [name for name in _names if name not in _RASTER or find_spec("rasterio")]


def __dir__() -> list[str]:
    return __all__
