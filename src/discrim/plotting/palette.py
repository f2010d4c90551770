"""Class colors that stay apart for readers with red–green color blindness."""

import re
from functools import cache

import numpy as np

from discrim.util.arrays import Array

#: Six of Okabe and Ito's colors. Their yellow is too faint on white, and black draws boundaries.
_FIRST = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
#: Colors repeat after this many classes.
_MOST = 256
#: Names of classes, and the place in the palette of the color that readers expect of them.
_CUSTOMARY = {r"^(open.)?water": 0, r"^(forest|tree|wood)": 2}

#: Linear RGB as seen with full color vision, with protanopia and with deuteranopia.
_VIEWERS = np.array(
    [
        np.eye(3),
        [[0.112, 0.888, 0], [0.112, 0.888, 0], [0.004, -0.004, 1]],
        [[0.293, 0.707, 0], [0.293, 0.707, 0], [-0.022, 0.022, 1]],
    ]
)
#: The two matrices of the Oklab color space, in which distance follows perceived difference.
_CONES = np.array([[0.412, 0.536, 0.051], [0.212, 0.681, 0.107], [0.088, 0.282, 0.630]])
_OPPONENTS = np.array([[0.210, 0.794, -0.004], [1.978, -2.429, 0.451], [0.026, 0.783, -0.809]])


def class_colors(n_classes: int) -> list[str]:
    """One "#rrggbb" for each class. A class keeps its color when more classes follow it."""
    colors = _FIRST if n_classes <= len(_FIRST) else _extended()
    return [colors[k % len(colors)] for k in range(n_classes)]


def land_cover_colors(classes: Array) -> list[str]:
    """The palette, with its blue moved to water and its green to forest, as maps are read."""
    palette = class_colors(max(len(classes), max(_CUSTOMARY.values()) + 1))
    taken: dict[int, int] = {}
    for words, place in _CUSTOMARY.items():
        named = (k for k, label in enumerate(classes) if re.search(words, str(label).lower()))
        if (k := next((k for k in named if k not in taken), None)) is not None:
            taken[k] = place
    others = (color for place, color in enumerate(palette) if place not in taken.values())
    return [palette[taken[k]] if k in taken else next(others) for k in range(len(classes))]


def appearances(rgb: Array) -> Array:
    """Colors (n, 3) from 0 to 255, as Oklab coordinates (3, n, 3) for each kind of viewer."""
    return np.asarray(np.cbrt((rgb / 255) ** 2.2 @ _VIEWERS.mT @ _CONES.T) @ _OPPONENTS.T)


@cache
def _extended() -> tuple[str, ...]:
    """Each further color is the one farthest from those before it, for the worst-off viewer."""
    grid = 17 * np.indices((15, 15, 15)).reshape(3, -1).T
    lightness, *hue = appearances(grid)[0].T
    printable = (lightness > 0.38) & (lightness < 0.82) & (abs(np.hypot(*hue) - 0.115) < 0.06)
    rgb = np.concatenate([[list(bytes.fromhex(color[1:])) for color in _FIRST], grid[printable]])
    seen, gaps, colors = appearances(rgb), np.full(len(rgb), np.inf), []
    for k in range(_MOST):
        chosen = k if k < len(_FIRST) else int(gaps.argmax())
        colors.append("#" + bytes(rgb[chosen].tolist()).hex())
        gaps = np.minimum(gaps, np.linalg.norm(seen - seen[:, [chosen]], axis=2).min(axis=0))
    return tuple(colors)
