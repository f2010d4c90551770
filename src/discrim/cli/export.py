"""`discrim export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import discrim
from discrim.cli import values
from discrim.cli.messages import check_output, tell
from discrim.cli.options import ModelFile, Priors
from discrim.cli.predict import adjusted


def export(
    model_file: ModelFile,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FILE", help="The file to write: .onnx, .h, .sql or .js."),
    ],
    reject: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Reject rows less typical than this, such as 0.01."),
    ] = None,
    max_distance: Annotated[
        float | None,
        Option(metavar="NUMBER", help="Reject rows farther than this from every class."),
    ] = None,
    priors: Priors = None,
    costs: values.Costs = None,
    dtype: Annotated[
        str | None, Option(metavar="TYPE", help="For C and ONNX: float32 or float64 throughout.")
    ] = None,
    prefix: Annotated[
        str | None,
        Option(metavar="NAME", help="For C: what every name begins with. Default: discrim."),
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="For SQL: the table to read. Default: data.")
    ] = None,
    dialect: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For SQL: duckdb (the default), postgres, sqlite, bigquery, databricks or "
            "snowflake.",
        ),
    ] = None,
) -> None:
    """Write a model as ONNX, C, SQL or JavaScript, to run without Python.

    \b
    discrim export model.npz -o model.onnx --reject 0.01
    discrim export model.npz -o grip.h --prefix grip --dtype float32
    discrim export model.npz -o score.sql --table sales.orders --dialect postgres
    """
    check_output(output, [model_file])
    discrim.export(
        adjusted(discrim.load(model_file), priors, costs),
        output,
        reject=reject,
        max_distance=max_distance,
        dtype=dtype,
        prefix=prefix,
        table=table,
        dialect=dialect,
    )
    tell(f"Wrote {output}.")
