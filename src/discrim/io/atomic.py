"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from discrim.inputs.errors import DataError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path with the same extension, which takes `path`'s place if the block succeeds.

    Until then, and after any failure, an older file at `path` stays as it was.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise DataError(f"Cannot write {path}: it is not an ordinary file. Name a file.")
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}: its folder does not exist.")
    temporary = target.with_name(f".{secrets.token_hex(6)}-{target.name[-100:]}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
