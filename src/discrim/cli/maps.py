"""`discrim sample` and `discrim assess`: a map's validation points, accuracy and areas."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import discrim
from discrim.cli.messages import check_output, print_json, print_text, tell
from discrim.cli.options import Json

Map = Annotated[
    str, Argument(metavar="MAP", show_default=False, help="A raster of classes, such as map.tif.")
]


def sample(
    map_file: Map,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The .gpkg or .geojson file to write.")
    ],
    size: Annotated[
        int | None,
        Option(
            "--size",
            "-n",
            metavar="N",
            help="The number of points, in proportion to the classes but with at least 50 in "
            "each. Default: 500.",
        ),
    ] = None,
    per_class: Annotated[
        int | None, Option(metavar="N", help="The number of points in every class.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed.")] = 0,
    as_json: Json = False,
) -> None:
    """Draw stratified random points from a map, to be labeled for assess.

    \b
    discrim sample map.tif -n 400 -o points.gpkg
    """
    from discrim.util.text import aligned

    check_output(output, [Path(map_file)])
    points = discrim.sample_map(map_file, output, size=size, per_class=per_class, seed=seed)
    if as_json:
        print_json({"points": points.to_dicts()})
    else:
        counts = points["mapped"].value_counts().sort("mapped").rows()
        print_text("\n".join(aligned([("class", "points"), *counts])))
    tell(f"Wrote {output}. Enter each point's true class in its field 'class', then run assess.")


def assess(
    map_file: Map,
    reference: Annotated[
        str,
        Argument(
            metavar="REFERENCE",
            show_default=False,
            help="The true classes: labeled points, polygons or a raster.",
        ),
    ],
    label: Annotated[
        str | None, Option("--label", "-l", metavar="FIELD", help="The field of the true classes.")
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="The reference's layer, if it has several.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Estimate a map's accuracy and the true area of each class, with 95% intervals.

    \b
    discrim assess map.tif points.gpkg --label class
    """
    found = discrim.assess(map_file, reference, label, layer=layer)
    if as_json:
        print_json(found.to_dict())
    else:
        print_text(found)
