"""Data in pieces, on disk or on a Dask cluster, and passes over it. Nothing here knows what a piece holds."""

from taut.partitions.base import Partitions, add, join
from taut.partitions.local import Local
from taut.partitions.sharing import together

__all__ = ["Local", "Partitions", "add", "join", "together"]
