"""Compiled loops that inspect or rearrange sparse rows."""

from typing import Any

import numpy as np

from taut.matrix.accessors import entry, fetch, line
from taut.matrix.jit import kernel, lean_kernel
from taut.matrix.lanes import LANES, load, prefetch, repeat, total

# Entries by which a request to the cache precedes its use, where columns are met in no order.
_AHEAD = 16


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


@lean_kernel
def deal_entries(
    storage: Any, first: int, last: int, places: np.ndarray, data: np.ndarray, rows: np.ndarray
) -> None:
    """Write each entry at its column's next place."""
    end = np.int64(storage.indptr[last]) - 1
    for i in range(first, last):
        fetch(storage, min(i + 8, last - 1))
        start, stop = line(storage, i)
        for position in range(start, stop):
            coming = places[storage.indices[np.uint64(min(np.int64(position) + _AHEAD, end))]]
            prefetch(data, np.int64(coming))
            prefetch(rows, np.int64(coming))
            j, value = entry(storage, i, position)
            place = np.uint64(places[j])
            data[place], rows[place] = value, i
            places[j] += 1
