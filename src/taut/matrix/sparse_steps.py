"""Compiled loops that inspect or rearrange sparse rows."""

from typing import Any

import numpy as np
from numba import uint64

from taut.matrix.accessors import entry, line
from taut.matrix.jit import kernel, lean_kernel
from taut.matrix.lanes import LANES, load, prefetch, repeat, total

# Entries by which a request to the cache precedes its use, where columns are met in no order.
_AHEAD = 16
_BATCH = 1024


@kernel
def has_repeats(storage: Any, first: int, last: int, n_columns: int) -> bool:
    last_seen, found = np.full(n_columns, -1), False
    for i in range(first, last):
        start, stop = line(storage, i)
        for position in range(start, stop):
            j = storage.indices[position]
            found |= last_seen[j] == i
            last_seen[j] = i
    return found


@lean_kernel
def square_lengths(storage: Any, first: int, last: int, out: np.ndarray) -> None:
    for i in range(first, last):
        start, stop = line(storage, i)
        values, squares = storage.data[start:stop], repeat(0.0)
        for position in range(0, len(values), LANES):
            prefetch(values, position + 1024)
            squares += load(values, position) * load(values, position)
        out[i] = total(squares)


@lean_kernel
def renumber(indices: np.ndarray, ranks: np.ndarray, columns: np.ndarray, out: np.ndarray) -> int:
    """List the `columns` in the order in which they are first met, and count them. `ranks` start as zeros."""
    count = 0
    for position in range(len(indices)):
        prefetch(ranks, np.int64(indices[min(position + 2 * _AHEAD, len(indices) - 1)]))
        j = columns[count] = indices[position]
        is_new = ranks[j] == 0
        count += is_new
        ranks[j] += is_new * count
        out[position] = ranks[j] - 1
    return count


@lean_kernel
def count_up_to_two(indices: np.ndarray, counts: np.ndarray) -> None:
    for position in range(len(indices)):
        prefetch(indices, position + 1024)
        counts[indices[position]] = min(counts[indices[position]] + 1, 2)


@lean_kernel
def merge_lone(storage: Any, ranks: np.ndarray, out: tuple, basis: tuple, columns: np.ndarray) -> int:
    """`renumber`, with one column for all of a row's entries whose `ranks` are −1. Returns the new width.

    `out` takes the rows as CSR, and `basis` each old column's share of its new one, as COO.
    """
    (data, indices, indptr), (shares, old, new) = out, basis
    width = filled = listed = 0
    for i in range(len(indptr) - 1):
        start, stop = line(storage, i)
        first, squares = listed, 0.0
        for position in range(start, stop):
            coming = np.int64(position) + 2 * _AHEAD
            prefetch(ranks, np.int64(storage.indices[min(coming, len(storage.indices) - 1)]))
            prefetch(storage.data, coming + 256)
            j, value = entry(storage, i, position)
            if ranks[j] < 0 and 1e-100 < abs(value) < 1e100:  # Its square must keep every digit.
                shares[listed], old[listed], new[listed] = value, j, -1
                squares, listed = squares + value * value, listed + 1
                continue
            if ranks[j] <= 0:
                shares[listed], old[listed], new[listed], columns[width] = 1.0, j, width, j
                listed, width = listed + 1, width + 1
                ranks[j] = width
            data[filled], indices[filled] = value, ranks[j] - 1
            filled += 1
        if squares:
            data[filled], indices[filled] = np.sqrt(squares), width
            for k in range(first, listed):
                if new[k] < 0:
                    shares[k], new[k], columns[width] = shares[k] / data[filled], width, old[k]
            filled, width = filled + 1, width + 1
        indptr[i + 1] = filled
    return width


@lean_kernel
def count_entries(storage: Any, first: int, last: int, counts: np.ndarray) -> None:
    for position in range(np.uint64(storage.indptr[first]), np.uint64(storage.indptr[last])):
        prefetch(storage.indices, np.int64(position) + 1024)
        counts[storage.indices[position]] += 1


@kernel
def deal_entries(
    storage: Any,
    first: int,
    last: int,
    wanted: np.ndarray,
    places: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Write each entry of a `wanted` column at that column's next place.

    They are first listed, a batch at a time, since no processor could foresee which are wanted.
    """
    room = _BATCH
    for i in range(first, last):
        room = max(room, _BATCH + len(storage.indices[storage.indptr[i] : storage.indptr[i + 1]]))
    positions, owners, count = np.empty(room, np.uint64), np.empty(room, rows.dtype), uint64(0)
    for i in range(first, last):
        start, stop = line(storage, i)
        for position in range(start, stop):
            prefetch(storage.indices, np.int64(position) + 512)
            prefetch(storage.data, np.int64(position) + 256)
            positions[count], owners[count] = position, i
            count += uint64(wanted[storage.indices[position]])
        if count < _BATCH and i < last - 1:
            continue
        for k in range(count):
            j, value = entry(storage, i, positions[k])
            place = uint64(places[j])
            prefetch(data, places[j] + 8)
            prefetch(rows, places[j] + 16)
            data[place], rows[place] = value, owners[k]
            places[j] += 1
        count = uint64(0)
