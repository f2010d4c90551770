"""Factorizing the labels with a hash table. Sorting them would cost more than the fit."""

import ctypes

import numpy as np

from discrim.backends import portable
from discrim.backends.fused.compiler import helper, kernel, read_only
from discrim.util.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_TABLE_BITS = 16
_MOST_DISTINCT = 1 << (_TABLE_BITS - 2)


@helper
def _same(words: Array, length: int, row: int, other: int) -> bool:
    difference = np.uint64(0)
    for j in range(length):
        difference |= words[np.uintp(row * length + j)] ^ words[np.uintp(other * length + j)]
    return bool(difference == 0)


@kernel
def _number(
    words: Array, length: int, table: Array, keys: Array, first: Array, codes: Array
) -> int:
    """Encode labels of `length` words each. Returns how many differ, or 0 if too many do."""
    count = 0
    for row in range(codes.size):
        # The key of a single word is one-to-one, so it needs no comparison of the words.
        key = np.uint64(words[np.uintp(row * length)]) * _GOLDEN
        for j in range(1, length):
            key = (key ^ (key >> np.uint64(32)) ^ words[np.uintp(row * length + j)]) * _GOLDEN
        slot = key >> np.uint64(64 - _TABLE_BITS)
        while table[slot] and not (
            keys[slot] == key and (length == 1 or _same(words, length, row, first[table[slot] - 1]))
        ):
            slot = (slot + np.uint64(1)) & np.uint64(table.size - 1)
        if not table[slot]:
            if count == first.size:
                return 0
            first[count] = row
            count += 1
            table[slot], keys[slot] = count, key
        codes[row] = table[slot] - 1
    return count


@kernel
def _renumber(codes: Array, numbers: Array) -> None:
    for row in range(codes.size):
        codes[row] = numbers[np.uint32(codes[row])]


def factorize(values: Array) -> tuple[Array, Array]:
    """The first row of each distinct pattern of bytes, and each row's position among those.

    Objects are told apart by address, so equal labels may appear more than once.
    """
    values = np.ascontiguousarray(values)
    raw = values
    if values.dtype.kind == "O":
        raw = np.ctypeslib.as_array(
            (ctypes.c_size_t * len(values)).from_address(values.ctypes.data)
        )
    word = next(size for size in (8, 4, 2, 1) if raw.itemsize % size == 0)
    words = read_only(np.require(raw.view(f"u{word}"), requirements="A"))
    table, keys = np.zeros(1 << _TABLE_BITS, np.int32), np.empty(1 << _TABLE_BITS, np.uint64)
    first, codes = np.empty(_MOST_DISTINCT, np.intp), np.empty(len(values), np.int32)
    count = _number(words, raw.itemsize // word, table, keys, first, codes)
    return (first[:count], codes) if count else portable.factorize(values)


def renumber(codes: Array, numbers: Array) -> Array:
    """`numbers[codes]`, in the memory of `codes`."""
    _renumber(codes, numbers)
    return codes
