"""Sums of rows by group, for groups that may span blocks and partitions."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class GroupSums:
    """Pieces of (labels, a row of sums for each). They are merged only once they outgrow the first."""

    pieces: list[tuple[np.ndarray, np.ndarray]]

    def __add__(self, other: "GroupSums") -> "GroupSums":
        both = GroupSums(self.pieces + other.pieces)
        first, *later = (len(labels) for labels, _ in both.pieces)
        return GroupSums([both.merged()]) if sum(later) >= first else both

    def __reduce__(self) -> tuple:
        return GroupSums, ([self.merged()],)

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels in order, and their sums."""
        labels, sums = (np.concatenate(column) for column in zip(*self.pieces, strict=True))
        distinct, codes = np.unique(labels, return_inverse=True)
        entries = np.ones(len(codes)), (codes, np.arange(len(codes)))
        return distinct, sparse.csr_array(entries, shape=(len(distinct), len(codes))) @ sums


def as_labels(groups: np.ndarray) -> np.ndarray:
    """Groups that can be sorted."""
    return groups.astype(str) if groups.dtype == object else groups
