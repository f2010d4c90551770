"""Records: the immutable parts of a model, as a JSON header and named arrays.

A record is a frozen dataclass with a `tag`, which names it in files. The annotations of its fields
are the file's schema, so a new record needs no code to be saved. An array is annotated with its
kind and dimensions, as in `Annotated[Array, "real K d"]`. A dimension has one size within a record
and the records inside it. Kernels trust their arguments, so all of this is checked on reading.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    TypeAlias,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from discrim.errors import Keyword, Note
from discrim.registry import import_all
from discrim.util.arrays import Array

#: Annotates a field whose records have dimensions of their own.
OWN_SIZES = "own sizes"
#: The record of each tag. Importing a record's module enters it here.
RECORDS: dict[str, type["Record"]] = {}

Sizes: TypeAlias = dict[str, int]


class Damaged(ValueError):
    """Stored data that breaks the format."""


def ensure(condition: Any, fault: str) -> None:
    """Refuse the stored data unless the condition holds."""
    if not condition:
        raise Damaged(fault)


class Frozen:
    """Makes a dataclass's arrays read-only."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)
        self.__post_init__()


class Record(Frozen):
    """A dataclass that a model file can hold. Its tag and field names are part of the format."""

    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str = "") -> None:
        cls.tag = tag
        if tag:
            RECORDS[tag] = cls

    def _check(self, sizes: Sizes) -> None:
        """`ensure` whatever must hold between the fields of a record that was just read."""


@dataclass
class Encoder:
    """Turns records into JSON values, and collects what JSON does not hold."""

    arrays: dict[str, Array] = field(default_factory=dict)
    #: Functions and unusual labels, which only a pickle can carry.
    objects: list[Any] = field(default_factory=list)

    def encode(self, value: Any, name: str) -> Any:
        """The JSON value. An array is stored once, under the name of its first field."""
        if isinstance(value, Record):
            own = {f.name: getattr(value, f.name) for f in fields(cast(Any, value))}
            return {"type": value.tag} | cast(dict[str, Any], self.encode(own, name))
        if isinstance(value, Note):
            own = {"code": value.code, "subjects": value.subjects, "parts": value.parts}
            return self.encode(own, name)
        if isinstance(value, np.ndarray) and value.dtype.kind != "O":
            name = next((known for known, array in self.arrays.items() if array is value), name)
            self.arrays[name] = value
            return name
        if isinstance(value, dict):
            return {key: self.encode(item, f"{name}.{key}") for key, item in value.items()}
        if isinstance(value, np.ndarray):
            return [self._scalar(label) for label in value]
        if isinstance(value, tuple | list):
            return [self.encode(item, f"{name}.{i}") for i, item in enumerate(value)]
        return self._scalar(value)

    def _scalar(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, str | int | float):
            return value
        self.objects.append(value)
        return {"object": len(self.objects) - 1}


@dataclass
class Decoder:
    """Turns JSON values into records, and checks them against their annotations."""

    read_array: Callable[[str], Array]
    objects: Sequence[Any] = ()

    def decode(self, entry: Any, hint: Any, sizes: Sizes) -> Any:
        """The value of type `hint`. Dimensions that are not yet in `sizes` are entered there."""
        origin, arguments = get_origin(hint), get_args(hint)
        if origin in (Union, UnionType):
            return self._alternative(entry, arguments, sizes)
        if origin is Annotated and arguments[1] == OWN_SIZES:
            return self.decode(entry, arguments[0], {})
        if origin is Annotated:
            return self._array(entry, arguments[1], sizes)
        if origin is tuple:
            ensure(isinstance(entry, list), "not a list")
            return tuple(self.decode(item, arguments[0], sizes) for item in entry)
        if origin is dict:
            return {key: self.decode(item, arguments[1], sizes) for key, item in entry.items()}
        if origin is Literal:
            ensure(entry in arguments, "an unknown word")
            return entry
        if hint is Any:
            is_object = isinstance(entry, dict) and "object" in entry
            return self.objects[entry["object"]] if is_object else entry
        if hint is Note:
            parts = self.decode(entry["parts"], tuple[Keyword | str | Note, ...], sizes)
            return Note(str(entry["code"]), *parts, subjects=entry["subjects"])
        if issubclass(hint, Record):
            return self._record(entry, hint, dict(sizes))
        if issubclass(hint, tuple):
            ensure(isinstance(entry, list), "not a list")
            pairs = zip(entry, _annotations(hint).values(), strict=True)
            return hint(*(self.decode(item, kind, sizes) for item, kind in pairs))
        ensure(type(entry) is hint or (hint is float and type(entry) is int), "wrong type")
        return entry

    def _alternative(self, entry: Any, hints: tuple[Any, ...], sizes: Sizes) -> Any:
        if entry is None and NoneType in hints:
            return None
        *others, last = (hint for hint in hints if hint is not NoneType)
        for hint in others:
            with suppress(Damaged):
                return self.decode(entry, hint, sizes)
        return self.decode(entry, last, sizes)

    def _record(self, entry: Any, base: type[Record], sizes: Sizes) -> Record:
        if entry["type"] not in RECORDS:
            import_all()
        kind: Any = RECORDS.get(entry["type"], NoneType)
        if not issubclass(kind, base):
            raise Damaged("of an unknown type")
        values = {}
        for name, hint in _annotations(cast(Any, kind)).items():
            try:
                if name in entry:  # Otherwise it is newer than the file, and takes its default.
                    values[name] = self.decode(entry[name], hint, sizes)
            except Damaged as error:
                raise Damaged(f"{name}: {error}") from None
        record: Record = kind(**values)
        record._check(sizes)
        return record

    def _array(self, entry: Any, annotation: str, sizes: Sizes) -> Array:
        kind, *dimensions = annotation.split()
        if isinstance(entry, list):
            values = np.fromiter((self.decode(item, Any, sizes) for item in entry), object)
        else:
            values = self.read_array(entry)
        ensure(values.ndim == len(dimensions), "wrong number of dimensions")
        for dimension, size in zip(dimensions, values.shape, strict=True):
            ensure(sizes.setdefault(dimension, size) == size, f"wrong shape {values.shape}")
        if kind == "label":
            ensure(values.dtype.kind in "biufmMSUO", "wrong type")
            return values
        integer = kind in ("count", "class", "column")
        ensure(
            values.dtype.kind == ("i" if integer else "f") and values.itemsize == 8, "wrong type"
        )
        ensure(not values.size or _in_range(values, kind, sizes), "values out of range")
        return values.astype(np.intp if integer else np.float64, copy=False)


def _in_range(values: Array, kind: str, sizes: Sizes) -> Any:
    low, high = values.min(), values.max()
    return {
        "real": -np.inf < low and high < np.inf,
        "log": -np.inf < high < np.inf,
        "nonnegative": low >= 0 and high < np.inf,
        "positive": low > 0 and high < np.inf,
        "dof": low > 0,
        "count": low >= 0,
        "class": low >= 0 and high < sizes.get("K", 0),
        "column": low >= 0 and high < sizes.get("d", 0) and (np.diff(values) > 0).all(),
    }[kind]


@cache
def _annotations(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    names = kind._fields if issubclass(kind, tuple) else [f.name for f in fields(kind)]
    return {name: hints[name] for name in names}
