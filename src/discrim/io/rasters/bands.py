"""The names of bands, and which band of a scene is which feature of a model."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import PurePath

from discrim.errors import DataError, Keyword, Note
from discrim.util.text import listing, quoted

#: A sensor's band within a name: the B4 of "SR_B4", "T33UUP_B04_10m" or "Band 4", and B8A.
_SENSOR_BAND = re.compile(r"(?<![a-z0-9])b(?:and)?[ _-]?0*(\d+a?)(?![a-z0-9])", re.IGNORECASE)
#: A band that is known by its place alone. "of 7" records that others were left out.
_PLACE = re.compile(r"band #(\d+)(?: of (\d+))?")

_REMEDY = Note(
    "unpaired-bands",
    "Say which band stands for each of the model's, in its order, with ",
    Keyword("bands"),
    ".",
)


def band_names(files: Sequence[str], descriptions: Sequence[Sequence[str | None]]) -> list[str]:
    """Distinct names: the descriptions, else what tells the files apart, else the places."""
    described = [text or "" for texts in descriptions for text in texts]
    places = [f"band #{j + 1}" for j in range(len(described))]
    if _distinct(described):
        return described
    if len(files) == 1:
        partly = [text or place for text, place in zip(described, places, strict=True)]
        return partly if _distinct(partly) else places
    names = [
        stem if len(texts) == 1 else f"{stem} {text or j + 1}"
        for stem, texts in zip(_telling_parts(files), descriptions, strict=True)
        for j, text in enumerate(texts)
    ]
    return names if _distinct(names) else places


def _distinct(names: Sequence[str]) -> bool:
    return all(names) and len(set(names)) == len(names)


def _telling_parts(files: Sequence[str]) -> list[str]:
    """Each file's name, less the words that all share, such as the scene's identifier."""
    paths = [PurePath(file) for file in files]
    stems = [path.stem for path in paths]
    if _distinct(sensor := [sensor_band(stem) for stem in stems]):
        return sensor
    if not _distinct(stems):
        stems = [f"{path.parent.name}_{path.name}" for path in paths]
    words = [re.split(r"[\W_]+", stem) for stem in stems]
    start = _shared_start([parts[:-1] for parts in words])
    end = _shared_start([parts[:start:-1] for parts in words])
    return ["_".join(parts[start : len(parts) - end]) for parts in words]


def _shared_start(lists: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))))


def sensor_band(name: str) -> str:
    """The sensor's band within a name, such as "B4", or "" if it has none."""
    found = _SENSOR_BAND.findall(name)
    return f"B{found[-1].upper()}" if found else ""


def find_band(name: str, names: Sequence[str]) -> int | None:
    """The band of this name, or the only one that spells it differently."""
    if name in names:
        return names.index(name)
    key = sensor_band(name) or name.casefold()
    alike = [j for j, own in enumerate(names) if key in (sensor_band(own), own.casefold())]
    return alike[0] if len(alike) == 1 else None


def positions(asked: Sequence[str | int], names: Sequence[str]) -> list[int]:
    """Where each band stands that a user gave by name, or by number from 1."""
    found = []
    for band in [asked] if isinstance(asked, str) else map(str, asked):
        j = find_band(band, names)
        if j is None and band.isdecimal() and 1 <= int(band) <= len(names):
            j = int(band) - 1
        if j is None:
            raise DataError(
                f"There is no band {quoted(band)}: the scene has {listing('band', names, 15)}. "
                "Give one of those names, or a number from 1."
            )
        if j in found:
            raise DataError(f"The band {quoted(names[j])} is given twice. Give each once.")
        found.append(j)
    return found


def chosen_bands(
    names: Sequence[str],
    features: Sequence[str | int] | None,
    exclude: Sequence[str | int] | None,
    unfit: Collection[int | None],
) -> list[int]:
    """The positions of the bands to train on. The `unfit` are taken only if they are asked for."""
    left_out = positions(exclude or [], names)
    usual = [j for j in range(len(names)) if j not in unfit]
    asked = usual if features is None else positions(features, names)
    if not (kept := [j for j in asked if j not in left_out]):
        raise DataError("No band is left to train on. Leave fewer out.")
    return kept


def feature_names(kept: Sequence[str], n_bands: int) -> list[str]:
    """The names by which a model knows the bands that were kept of a scene's `n_bands`."""
    among = f" of {n_bands}" if len(kept) < n_bands else ""
    return [name + among if _PLACE.fullmatch(name) else name for name in kept]


def paired_bands(
    features: Sequence[str] | None,
    n_features: int,
    names: Sequence[str],
    n_files: int,
    ignored: Collection[int] = (),
) -> tuple[list[int | None], list[str]]:
    """The scene's band for each of a model's features, and a note if order alone pairs them.

    Names decide wherever the two sides share any. Order decides only where nothing in the names
    speaks against it. A feature that the model has `ignored` needs no band.
    """
    wanted = features or [f"band #{j + 1}" for j in range(n_features)]
    places = [place for name in wanted if (place := _PLACE.fullmatch(name))]
    if len(places) == n_features:
        _require_count(int(places[0][2] or max(int(place[1]) for place in places)), names)
        if n_files > 1:
            _require_order(wanted, names, [names])
        return [int(place[1]) - 1 for place in places], []
    found = _by_name(wanted, names)
    absent = [
        name for i, name in enumerate(wanted) if found[i] in [None, *found[:i]] and i not in ignored
    ]
    if not absent:
        return found, []
    if set(found) != {None} or all(map(sensor_band, [*wanted, *names])):
        raise DataError(
            f"The scene lacks {listing('band', absent)}, which the model uses. "
            f"It has {listing('band', names, 15)}. ",
            _REMEDY,
        )
    _require_count(n_features, names)
    _require_order(wanted, names, [wanted, names])
    pairs = ", ".join(
        f"{quoted(b)} as {quoted(a)}" for a, b in zip(wanted, names[:15], strict=False)
    )
    note = f"The scene's bands lack the model's names, so they were taken in order: {pairs}."
    return list(range(n_features)), [note]


def _by_name(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """The band of each name. An unnamed band goes by its place, if the named ones keep theirs."""
    found = [find_band(name, names) for name in wanted]
    named = [(i, j) for i, j in enumerate(found) if j is not None]
    if not named or len(wanted) != len(names) or any(i != j for i, j in named):
        return found
    return [
        i if _PLACE.fullmatch(wanted[i]) or _PLACE.fullmatch(names[i]) else j
        for i, j in enumerate(found)
    ]


def _require_count(expected: int, names: Sequence[str]) -> None:
    if len(names) != expected:
        raise DataError(
            f"The scene has {len(names):,} {'band' if len(names) == 1 else 'bands'}, but the "
            f"model expects {expected:,}, and no names pair them. Give all the bands. ",
            _REMEDY,
        )


def _require_order(
    wanted: Sequence[str], names: Sequence[str], sides: Sequence[Sequence[str]]
) -> None:
    """Refuse numbered bands that are out of order, as a folder's listing leaves B10 before B2."""
    for side in sides:
        numbers = [[int(digits) for digits in re.findall(r"\d+", name)] for name in side]
        if all(numbers) and numbers != sorted(numbers):
            raise DataError(
                f"No names pair the scene's {listing('band', names, 15)} with the model's "
                f"{listing('band', wanted, 15)}, and their numbers run in different orders. "
                f"Give the files in order. ",
                _REMEDY,
            )
