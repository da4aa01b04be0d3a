"""How much memory a job may take, and whether its files would take more."""

import gzip
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from taut.errors import UsageError
from taut.tables.parquet import parquet_bytes
from taut.tables.paths import expand_paths, is_path
from taut.tables.sources import opened

LEAST_BUDGET = 64 << 10
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?")
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED_MEMORY = 8 << 30
# A study's peak memory, for each byte of a Parquet table in memory and for each byte of text.
_TABLE_FACTOR, _TEXT_FACTOR = 4, 8
# No file is looked into that would be within the budget even if it grew so many times.
_MOST_GROWTH = 10_000
_PROBED_BYTES, _PROBED_FILES = 1 << 20, 16


def streaming_budget(sources: Sequence[Any], memory: Any, scheduler: Any) -> int | None:
    """The budget, if a job is to stream. Its data is the first of `sources`, and others may be (X, y)."""
    budget, sources = budget_of(memory), [s[0] if isinstance(s, tuple) and s else s for s in sources]
    if scheduler is not None or _any_from_dask(sources):
        return budget
    if not is_path(sources[0]):  # It is in memory already.
        return None
    piped = memory is not None and any(is_path(source) and source == "-" for source in sources)
    return budget if piped or exceeds(sources, budget) else None


def _any_from_dask(sources: Sequence[Any]) -> bool:
    if "dask" not in sys.modules:  # Spares a small job the import.
        return False
    from taut.partitions.collections import is_collection

    return any(map(is_collection, sources))


def budget_of(memory: Any) -> int:
    """`memory` in bytes. By default, a third of the machine's or the container's."""
    if memory is None:
        return machine_memory() // 3
    if isinstance(memory, str) and (found := _SIZE.fullmatch(memory.strip().lower())):
        number, prefix, binary = found.groups()
        size = float(number) * (1024 if binary else 1000) ** (" kmgt".index(prefix or " "))
    elif isinstance(memory, Real) and float(memory) < float("inf"):
        size = float(memory)
    else:
        raise UsageError(f"memory must be a size such as 500MB or 2GB, or a number of bytes, not {memory!r}.")
    if size < LEAST_BUDGET:
        raise UsageError(f"A memory of {size:,.0f} bytes is too little. Give a size such as 500MB or 2GB.")
    return int(size)


@cache
def machine_memory() -> int:
    known = hasattr(os, "sysconf")
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else _ASSUMED_MEMORY
    limits = [Path(path).read_text().strip() for path in _CONTAINER_LIMITS if os.access(path, os.R_OK)]
    return min([total, *(int(limit) for limit in limits if limit.isdecimal())])


def exceeds(sources: Sequence[Any], budget: int) -> bool:
    """Whether a study that read these files whole would take more than the budget."""
    sizes = {path: os.path.getsize(path) for data in sources for path in expand_paths(data)}
    paths = [path for path, size in sizes.items() if size and os.path.isfile(path)]
    if (total := sum(sizes.values())) * _MOST_GROWTH < budget or not paths:
        return False
    probed = sorted(paths, key=sizes.__getitem__, reverse=True)[:: -(-len(paths) // _PROBED_FILES)]
    return sum(map(_footprint, probed)) * total > budget * sum(sizes[path] for path in probed)


def _footprint(path: str) -> float:
    size: float = os.path.getsize(path)
    with opened(path) as stream:
        head = stream.read(_PROBED_BYTES)
        if isinstance(stream, gzip.GzipFile):
            size *= len(head) / stream.fileobj.tell()
        elif head.startswith(b"PAR1"):
            stream.seek(0)
            return _TABLE_FACTOR * parquet_bytes(stream)
        elif head.startswith(b"PK"):  # A workbook or .npz is read whole in any case.
            return 0.0
    return _TEXT_FACTOR * size
