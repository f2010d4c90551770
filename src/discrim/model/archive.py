"""The model file: one uncompressed .npz of arrays and a JSON header, with no pickle."""

import json
import math
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar, cast

import numpy as np

from discrim.errors import DataError, Unsupported
from discrim.model.format_1 import from_format_1
from discrim.util.arrays import Array
from discrim.util.records import Decoder, Encoder, Record, ensure

FORMAT = "discrim model"
FORMAT_VERSION = 2

R = TypeVar("R", bound=Record)


def write_archive(model: Record, file: IO[bytes]) -> list[Any]:
    """Write a model. Gives the Python objects in it that the file could not hold."""
    encoder = Encoder()
    header = {"format": FORMAT, "version": FORMAT_VERSION, "model": encoder.encode(model, "model")}
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(file, allow_pickle=False, header=text, **encoder.arrays)
    return encoder.objects


def read_archive(file: IO[bytes], kind: type[R], name: object, objects: Sequence[Any] = ()) -> R:
    """Read a model of any format version. Messages call the file `name`."""
    foreign = Unsupported(
        f"{name} is not a discrim model. Those come from `discrim fit` or `save`."
    )
    if file.read(2) != b"PK":
        raise foreign
    size = file.seek(0, os.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            arrays = _Arrays(archive, size)
            is_ours = "header.npy" in archive.namelist()
            header = json.loads(arrays.read("header").tobytes()) if is_ours else None
            if not isinstance(header, dict) or header.get("format") != FORMAT:
                raise foreign
            if header["version"] > FORMAT_VERSION:
                raise Unsupported(
                    f"{name} has format version {header['version']}, from a newer discrim. "
                    f"This one reads up to version {FORMAT_VERSION}: upgrade discrim."
                )
            decoder = Decoder(arrays.read, objects)
            entry = from_format_1(header, decoder) if header["version"] == 1 else header["model"]
            return cast(R, decoder.decode(entry, kind, {}))
    except (Unsupported, MemoryError):
        raise
    # Damage reaches the parsers of zip, .npy and JSON, which document no list of their errors.
    except Exception as error:
        raise DataError(
            f"{name} is damaged or cut short ({error}). Copy or save the model again."
        ) from error


@dataclass
class _Arrays:
    """The arrays of an archive. They are allocated only while the file is large enough for them."""

    archive: zipfile.ZipFile
    bytes_left: int
    _read: dict[str, Array] = field(default_factory=dict)

    def read(self, name: str) -> Array:
        if name not in self._read:
            entry = self.archive.getinfo(f"{name}.npy")
            ensure(entry.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
            with self.archive.open(entry) as member:
                ensure(np.lib.format.read_magic(member) == (1, 0), f"{name} is not an array")
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                self.bytes_left -= math.prod(shape) * max(1, dtype.itemsize)
                ensure(min([self.bytes_left, *shape]) >= 0, f"{name} is larger than the file")
                member.seek(0)
                self._read[name] = np.lib.format.read_array(member, allow_pickle=False)
                # Reading to the end has the checksum verified.
                ensure(not member.read(1), f"{name} is too long")
        return self._read[name]
