"""`export`, which picks the printer by the file's extension."""

from pathlib import Path
from typing import Any

from discrim.errors import DataError, Keyword
from discrim.exporting.c import print_c
from discrim.exporting.javascript import print_javascript
from discrim.exporting.lowering import lower_model, lower_short_linear
from discrim.io.atomic import PathLike, replacing
from discrim.model.model import Model, as_model

#: The options of each target.
_OPTIONS = {
    ".onnx": {"dtype"},
    ".h": {"dtype", "prefix"},
    ".sql": {"table", "dialect"},
    ".js": set(),
    ".mjs": set(),
}


def export(
    model: Any,
    path: PathLike,
    *,
    reject: float | None = None,
    max_distance: float | None = None,
    dtype: Any = None,
    prefix: str | None = None,
    table: str | None = None,
    dialect: str | None = None,
) -> None:
    """Write a model as ONNX, C, SQL or JavaScript, to run without Python.

    The export is the whole model: its coding of categories, its preprocessing, its calibration, and
    its priors and costs. A row that lacks a value which the rule needs gets no answer.

    Parameters
    ----------
    model : Model or fitted estimator
        What to export.
    path : str or path-like
        The file. Its extension picks the target: .onnx, .h, .sql, or .js or .mjs. ONNX and SQL need
        the extra `export`.
    reject : float, optional
        Also report whether a row's greatest typicality is below this level, such as 0.01.
    max_distance : float, optional
        Also report whether a row is farther than this from every class.
    dtype : {"float32", "float64"}, optional
        For C and ONNX, the type of the input, the arithmetic and the probabilities. By default C is
        float64. ONNX takes and gives float32, and computes in float64 unless float32 is accurate.
    prefix : str, default "discrim"
        For C, what every name begins with, as in `discrim_predict`.
    table : str, default "data"
        For SQL, the table or view to read, such as "sales.orders".
    dialect : str, default "duckdb"
        For SQL: "duckdb", "postgres", "sqlite", "bigquery", "databricks" or "snowflake".

    Raises
    ------
    DataError
        If the target cannot hold the model. The message says why, and no file is written.

    Examples
    --------
    >>> discrim.export(discrim.fit(X, y, "lda"), "iris.h", prefix="iris")
    >>> with open("iris.h") as header:
    ...     "int iris_predict(const double *x, double *probabilities)" in header.read()
    True
    """
    model, extension = as_model(model), Path(path).suffix.lower()
    given = {"dtype": _dtype_name(dtype), "prefix": prefix, "table": table, "dialect": dialect}
    options = {name: value for name, value in given.items() if value is not None}
    if extension not in _OPTIONS:
        raise DataError(
            f"Cannot tell what to export from the name {Path(path).name!r}. "
            "End it in .onnx, .h (for C), .sql or .js."
        )
    if unused := sorted(options.keys() - _OPTIONS[extension]):
        raise DataError(Keyword(unused[0]), f" does not apply to a {extension} file. Leave it out.")

    if extension == ".onnx":
        content = _onnx(model, reject, max_distance, options.get("dtype"))
    else:
        graph = lower_model(model, reject, max_distance)
        if extension == ".sql":
            from discrim.exporting.sql import print_sql

            content = print_sql(graph, **options).encode()
        elif extension == ".h":
            content = print_c(graph, **options).encode()
        else:
            content = print_javascript(graph).encode()
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def _dtype_name(dtype: Any) -> str | None:
    name = None if dtype is None else str(getattr(dtype, "__name__", dtype))
    if name not in (None, "float32", "float64"):
        raise DataError(Keyword("dtype"), f" must be float32 or float64; got {dtype!r}.")
    return name


def _onnx(
    model: Model, reject: float | None, max_distance: float | None, dtype: str | None
) -> bytes:
    from discrim.exporting.onnx_graph import print_onnx

    is_plain = reject is None and max_distance is None and dtype != "float64"
    if is_plain and (short := lower_short_linear(model)) is not None:
        return print_onnx(short, "float32", "float32")
    graph = lower_model(model, reject, max_distance)
    return print_onnx(graph, dtype or "float32", dtype or "float64")
