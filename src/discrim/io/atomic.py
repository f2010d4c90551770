"""Writing files whole or not at all, and never over an input."""

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from discrim.errors import DataError

PathLike = str | os.PathLike[str]

#: As an input this name means standard input, and as an output standard output.
STANDARD_STREAM = "-"


def check_not_input(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse an output that is the same file as one of the inputs.

    Files are compared by device and inode, so links, other spellings of a path, and standard
    streams that the shell has redirected are all recognized.
    """
    if (written := _identity(output, sys.stdout)) is None:
        return
    for path in filter(None, inputs):
        if _identity(path, sys.stdin) == written:
            target = "to standard output" if str(output) == STANDARD_STREAM else output
            source = "on standard input" if str(path) == STANDARD_STREAM else path
            raise DataError(
                f"Writing {target} would overwrite the input {source}. Name another file."
            )


def _identity(path: PathLike, stream: IO[Any] | None) -> tuple[int, int] | None:
    """The device and inode of a regular file. A terminal or a pipe has no content to lose."""
    try:
        if str(path) != STANDARD_STREAM:
            status = Path(path).stat()
        elif stream is not None:
            status = os.fstat(stream.fileno())
        else:
            return None
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path with the same extension, which takes `path`'s place if the block succeeds.

    Until then, and after any failure, an older file at `path` stays as it was.
    """
    with replacing_together([path]) as (temporary,):
        yield temporary


@contextmanager
def replacing_together(
    paths: Sequence[PathLike], obsolete: Iterable[Path] = ()
) -> Iterator[list[Path]]:
    """A temporary path for each of `paths`. If the block succeeds, all take their places, in order.

    The `obsolete` files are removed in the same step. If any part of that step fails, as it does
    on Windows for a file that another program has open, the older files are all put back.
    """
    targets = [_target(path) for path in paths]
    temporaries = [_hidden(target) for target in targets]
    try:
        yield temporaries
        for temporary, target in zip(temporaries, targets, strict=True):
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
        _commit(dict(zip(temporaries, targets, strict=True)), obsolete)
    except OSError as error:
        for path, temporary in zip(paths, temporaries, strict=True):
            if str(error.filename).startswith(str(temporary)):
                raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        for temporary in temporaries:
            _discard(temporary)


def _target(path: PathLike) -> Path:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise DataError(f"Cannot write {path}: it is not an ordinary file. Name a file.")
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}: its folder does not exist.")
    return target


def _hidden(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(6)}-{path.name[-100:]}")


def _commit(moves: dict[Path, Path], obsolete: Iterable[Path]) -> None:
    """Set the obsolete files aside and make the moves, or undo whatever has been done."""
    backups: list[Path] = []
    *earlier, last = moves.items()
    with ExitStack() as undo:
        for path in filter(Path.is_file, obsolete):
            backups.append(backup := _hidden(path))
            _move(path, backup, path)
            undo.callback(backup.replace, path)
        for temporary, target in earlier:
            if not target.exists():
                _move(temporary, target, target)
                undo.callback(target.unlink)
                continue
            backups.append(backup := _hidden(target))
            _move_keeping(temporary, target, backup)
            undo.callback(backup.replace, target)
        _move(*last, last[1])
        undo.pop_all()
    for backup in backups:
        _discard(backup)


def _move_keeping(temporary: Path, target: Path, backup: Path) -> None:
    """Replace `target`, which is at no moment absent, and keep its old content at `backup`."""
    try:
        try:
            backup.hardlink_to(target)
        except OSError:  # FAT and some network drives have no hard links.
            shutil.copy2(target, backup)
        _move(temporary, target, target)
    except BaseException:
        if temporary.exists():
            _discard(backup)
        raise


def _move(source: Path, destination: Path, shown: Path) -> None:
    try:
        source.replace(destination)
    except PermissionError as error:
        reason = f"{error.strerror}. If another program has it open, close it there and try again"
        raise PermissionError(error.errno, reason, str(shown)) from error


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
