"""Saving and loading models: one .npz file of arrays and a JSON header, with no pickle."""

import json
import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from discrim.engine.forms import Nearest
from discrim.inputs.arrays import Array
from discrim.inputs.errors import DataError
from discrim.io.atomic import PathLike, replacing
from discrim.io.model_schema import (
    SCHEMA,
    TAGS,
    Damaged,
    check_record,
    checked_array,
    naming,
    require,
)
from discrim.methods.table import as_settings
from discrim.model.model import Candidate, Model, as_model
from discrim.moments import Moments

FORMAT = "discrim model"
FORMAT_VERSION = 1
#: The fields of a record that are words, kept in the header.
_WORDS = {Nearest: ("metric",), Moments: ("scatter",)}
#: All that damage to a zip file, an array's own header or JSON can raise.
_UNREADABLE = (
    zipfile.BadZipFile, EOFError, OSError, ValueError, TypeError, LookupError, AttributeError,
    RuntimeError, OverflowError, SyntaxError,
)  # fmt: skip


def save(model: Any, path: PathLike) -> None:
    """Write a Model, or a fitted estimator's, to one file. It is written whole or not at all.

    The file holds statistics and no training rows, but the mean of a tiny class reveals its rows.
    """
    model = as_model(model)
    if callable(model.settings.metric):
        raise DataError("A model whose metric is a function cannot be saved. Use a named metric.")
    arrays: dict[str, Array] = {}
    header = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "method": model.method,
        "priors": model.settings.priors,
        "options": model.settings.options,
        "features": model.features,
        "notes": model.notes,
        "ranking": model.ranking,
        "classes": _written_classes(model.classes, arrays),
        "model": _written(model, "model", arrays),
    }
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load(path: PathLike) -> Model:
    """Read a model that `save` wrote. It predicts bit for bit as it did before."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(file) as archive:
                return _Reader(archive, path).model()
        except _Refused:
            raise
        except _UNREADABLE as error:
            raise DataError(
                f"{path} is damaged or cut short ({error}). Copy or save the model again."
            ) from error


class _Refused(DataError):
    """A sound file that is not for this version of discrim."""


def _foreign(path: PathLike) -> _Refused:
    return _Refused(f"{path} is not a discrim model. Those come from `discrim fit` or `save`.")


def _written_classes(classes: Array, arrays: dict[str, Array]) -> list[Any] | None:
    """Labels that are Python objects go in the header, and all others in an array."""
    if classes.dtype.kind != "O":
        arrays["classes"] = classes
        return None
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    if odd := [label for label in labels if not isinstance(label, str | int | float)]:
        raise DataError(
            f"Labels of type {type(odd[0]).__name__} cannot be saved. Fit with texts or numbers."
        )
    return labels


def _written(record: Any, name: str, arrays: dict[str, Array]) -> Any:
    """A record's entry in the header. Its arrays go to `arrays`, each only once."""
    if record is None:
        return None
    if isinstance(record, np.ndarray):
        name = next((known for known, array in arrays.items() if array is record), name)
        arrays[name] = record
        return name
    entry = {
        field: _written(getattr(record, field), f"{name}.{field}", arrays)
        for field in SCHEMA[type(record)]
    }
    words = {field: getattr(record, field) for field in _WORDS.get(type(record), ())}
    return {"type": TAGS[type(record)], **words, **entry}


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, path: PathLike) -> None:
        self.archive, self.arrays = archive, dict[str, Array]()
        self.room = Path(path).stat().st_size
        if "header.npy" not in archive.namelist():
            raise _foreign(path)
        self.header = json.loads(self.array("header").tobytes())
        if not isinstance(self.header, dict) or self.header.get("format") != FORMAT:
            raise _foreign(path)
        if self.header["version"] > FORMAT_VERSION:
            raise _Refused(
                f"{path} has format version {self.header['version']}, from a newer discrim. "
                f"This one reads up to version {FORMAT_VERSION}: upgrade discrim."
            )

    def array(self, name: str) -> Array:
        """An array, allocated only if the file is large enough to hold it."""
        if name not in self.arrays:
            entry = self.archive.getinfo(f"{name}.npy")
            require(entry.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
            with self.archive.open(entry) as member:
                require(np.lib.format.read_magic(member) == (1, 0), f"{name} is not an array")
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                self.room -= math.prod(shape) * max(1, dtype.itemsize)
                require(
                    self.room >= 0 and min(shape, default=0) >= 0, f"{name} is larger than the file"
                )
                member.seek(0)
                self.arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
                # Reading to the end has the checksum verified.
                require(not member.read(1), f"{name} is too long")
        return self.arrays[name]

    def model(self) -> Model:
        header = self.header
        labels, features = header["classes"], header["features"]
        require(all(isinstance(label, str | int | float) for label in labels or ()), "odd classes")
        require(
            all(isinstance(text, str) for text in [*(features or ()), *header["notes"]]), "odd text"
        )
        require(header["priors"] in ("shares", "equal", "given"), "unknown priors")
        classes = self.array("classes") if labels is None else np.array(labels, dtype=object)
        require(classes.dtype.kind in "biufmMSUO", "odd classes")
        self.named = {"classes": classes, "features": None if features is None else tuple(features)}
        settings = replace(
            as_settings(header["method"], **header["options"]), priors=header["priors"]
        )
        ranking = tuple(
            Candidate(str(method), float(pooling), shrinkage, float(error), float(brier))
            for method, pooling, shrinkage, error, brier in header["ranking"]
        )
        rest = {"settings": settings, "notes": tuple(header["notes"]), "ranking": ranking}
        model: Model = self.record(header["model"], (Model,), {}, rest)
        return model

    def record(
        self,
        entry: Any,
        kinds: tuple[type | None, ...],
        outer: dict[str, int],
        given: dict[str, Any],
    ) -> Any:
        if entry is None:
            require(None in kinds, "absent")
            return None
        kind = next((k for k in kinds if k is not None and TAGS[k] == entry["type"]), None)
        if kind is None:
            raise Damaged("of an unknown type")
        sizes, values = dict(outer), {field: entry[field] for field in _WORDS.get(kind, ())}
        for field, spec in SCHEMA[kind].items():
            with naming(field):
                if not isinstance(spec, str):
                    values[field] = self.record(entry[field], spec, sizes, {})
                elif entry[field] is None and spec.startswith("?"):
                    values[field] = None
                else:
                    values[field] = checked_array(self.array(entry[field]), spec, sizes)
        record = kind(**values, **given, **(self.named if kind in (Model, Moments) else {}))
        check_record(record, sizes)
        return record
