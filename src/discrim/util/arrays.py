"""Telling kinds of array apart, and moving them between the host and their device."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A NumPy array, or one of any library that follows the array API standard.
AnyArray: TypeAlias = Any


def is_sparse(values: object) -> bool:
    """Whether this is a SciPy sparse matrix or array."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(values))


def library_of(values: object) -> str:
    """The top package of the object's type, such as "numpy" or "polars"."""
    return type(values).__module__.partition(".")[0]


def is_dask(values: object) -> bool:
    """Whether this is a Dask collection."""
    return library_of(values) == "dask"


def on_device(values: object) -> bool:
    """Whether this is an array of PyTorch, CuPy or another array API library.

    The backends write into their temporaries, so immutable arrays, such as JAX's, do not count.
    They are read on the host, as anything else that NumPy can convert.
    """
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack__"):
        return False
    import array_api_compat

    return bool(
        array_api_compat.is_array_api_obj(values) and array_api_compat.is_writeable_array(values)
    )


def supports_float64(values: AnyArray) -> bool:
    """Whether the array's device computes in float64. Apple's GPUs, for example, do not."""
    import array_api_compat

    info = namespace(values).__array_namespace_info__()
    return "float64" in info.dtypes(device=array_api_compat.device(values), kind="real floating")


def on_gpu(values: object) -> bool:
    """Whether this is an array on a CUDA device."""
    return "cuda" in str(getattr(values, "device", "")).lower()


def namespace(values: AnyArray) -> Any:
    """The array API functions that work on these values."""
    if isinstance(values, np.ndarray):
        return np
    import array_api_compat

    return array_api_compat.array_namespace(values)


def to_device_like(values: Array, like: AnyArray) -> AnyArray:
    """Host values as an array of the library and device that hold `like`."""
    if isinstance(like, np.ndarray):
        return values
    import array_api_compat

    # PyTorch warns of read-only memory and refuses negative strides.
    plain = np.require(values, requirements=["C", "W"])
    return namespace(like).asarray(plain, device=array_api_compat.device(like))


def device_key(values: AnyArray) -> tuple[Any, str]:
    """What arrays share if they are of one library and on one device."""
    return type(values), str(values.device)


def to_host(values: AnyArray) -> Array:
    """Any dense or sparse array as a NumPy array."""
    if isinstance(values, np.ndarray):
        return values
    if is_sparse(values):
        return np.asarray(values.toarray())
    if library_of(values) == "torch":
        values = values.detach().cpu()
        return np.asarray(values.float() if "bfloat" in str(values.dtype) else values)
    if library_of(values) == "cupy":
        return np.asarray(values.get())
    return np.array(np.from_dlpack(values, device="cpu") if on_device(values) else values)


def row_maxima(values: AnyArray) -> AnyArray:
    """The greatest value of each row, (n, 1). A ufunc's own method is the quickest way there."""
    reduce = np.maximum.reduce if isinstance(values, np.ndarray) else namespace(values).max
    return reduce(values, axis=1, keepdims=True)


def row_minima(values: Array) -> Array:
    """The least value of each row, (n, 1)."""
    return np.asarray(np.minimum.reduce(values, axis=1, keepdims=True))


def row_sums(values: AnyArray) -> AnyArray:
    """The sum of each row, (n, 1)."""
    reduce = np.add.reduce if isinstance(values, np.ndarray) else namespace(values).sum
    return reduce(values, axis=1, keepdims=True)


def as_floats(given: Any) -> Array:
    """Numbers as a float64 array on the host, with NaN for those that are masked."""
    if isinstance(given, np.ndarray) and hasattr(given, "mask"):
        return np.asarray(np.ma.filled(given.astype(np.float64), np.nan))
    return np.asarray(to_host(given) if on_device(given) else given, np.float64)
