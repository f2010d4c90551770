"""Files that are replaced together, when the system refuses one of the replacements."""

import errno
import os
from pathlib import Path

import pytest

from discrim.io.atomic import replacing, replacing_together

OLD = {"map.tif": "old", "p.tif": "old", "map.tif.aux.xml": "old", "map.tif.ovr": "old"}


@pytest.fixture
def folder(tmp_path):
    for name, text in OLD.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def hold_open(monkeypatch, name):
    """Refuse to rename or replace a file, as Windows does while a program has it open."""
    replace = Path.replace

    def refusing(source, destination):
        if name in (source.name, destination.name):
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", refusing)


def write_all(folder):
    paths = [folder / name for name in ("map.tif", "new.png", "p.tif", "map.tif.aux.xml")]
    with replacing_together(paths, folder.glob("map.tif.*")) as temporaries:
        for temporary in temporaries:
            temporary.write_text("new")


def test_all_are_replaced_and_the_obsolete_are_removed(folder):
    write_all(folder)
    expected = dict.fromkeys(["map.tif", "new.png", "p.tif", "map.tif.aux.xml"], "new")
    assert contents(folder) == expected


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("name", OLD)
def test_a_refusal_keeps_every_old_file_and_names_the_users(folder, monkeypatch, name, has_links):
    def no_link(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    hold_open(monkeypatch, name)
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", no_link)
    with pytest.raises(PermissionError, match="another program has it open") as caught:
        write_all(folder)
    assert (Path(caught.value.filename).name, contents(folder)) == (name, OLD)


def test_a_failure_to_write_names_the_users_file(folder):
    with pytest.raises(OSError, match="No space") as caught, replacing(folder / "p.tif") as path:
        raise OSError(errno.ENOSPC, "No space left on device", str(path))
    assert (caught.value.filename, contents(folder)) == (str(folder / "p.tif"), OLD)
