"""Data that is already a matrix: LIBSVM and .npz files, and scikit-learn's samples."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import numpy as np

from taut.errors import DataError, UsageError
from taut.tables.batches import Batch, passages
from taut.tables.options import MAX_FEATURES

SAMPLES = ("breast_cancer", "diabetes", "digits", "iris", "wine")
LIBSVM_LINE = re.compile(r"^[-+]?[\d.]+(?:[eE][-+]?\d+)?(?:[ \t]+(?:qid|\d+):[-+\w.]+)*[ \t]*$", re.MULTILINE)
_LIBSVM_ASIDES = re.compile(r"#.*|qid:\S*")


@dataclass
class Arrays:
    """X and y. If `indexed`, X comes from LIBSVM: column j is index j, and it may lack the last columns."""

    X: Any
    y: np.ndarray | None = None
    indexed: bool = False
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def first_index(self) -> int:
        """Of the features. LIBSVM's start at 1, unless a 0 occurs."""
        return int(self.indexed and self.X.indices.min(initial=1) > 0)

    def take(self, rows: np.ndarray) -> "Arrays":
        return Arrays(self.X[rows], None if self.y is None else self.y[rows], self.indexed)


def looks_like_libsvm(head: str) -> bool:
    lines = [line for line in _LIBSVM_ASIDES.sub("", head).splitlines()[:20] if line.strip()]
    # The last line may have been cut short.
    return any(":" in line for line in lines) and all(map(LIBSVM_LINE.match, lines[:-1] or lines))


def libsvm_batches(stream: IO[str], size: int) -> Iterator[Batch]:
    lines_before = 0
    for passage in passages(stream, size):
        yield Batch.of(passage, partial(_parse_libsvm, lines_before))
        lines_before += passage.text.count("\n")


def _parse_libsvm(lines_before: int, text: str) -> Arrays:
    """scikit-learn's reader would do, but that predicting must not import scikit-learn."""
    from scipy.sparse import csr_array

    text = _LIBSVM_ASIDES.sub("", text) if "#" in text or "qid" in text else text
    lines = text.split("\n")
    try:
        labels, counts, pairs = _libsvm_numbers(lines)
    except ValueError:
        bad = next(i for i, line in enumerate(lines) if not _is_libsvm(line))
        raise DataError(
            f"Line {lines_before + bad + 1:,} is not a label followed by index:value pairs of finite "
            f"numbers, with indices up to {MAX_FEATURES:,}: {lines[bad][:60]!r}."
        ) from None
    indices = pairs[:, 0].astype(np.int32)
    starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    X = csr_array((pairs[:, 1].copy(), indices, starts), shape=(len(labels), indices.max(initial=0) + 1))
    X.sum_duplicates()
    return Arrays(X, labels, indexed=True)


def _libsvm_numbers(lines: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    import polars as pl

    tokens = pl.Series([line.split() for line in lines if line.strip()], dtype=pl.List(pl.String))
    labels = tokens.list.first().cast(float, strict=False).to_numpy()
    halves = tokens.list.slice(1).explode().drop_nulls().str.splitn(":", 2).struct.unnest()
    pairs = halves.cast(pl.Float64, strict=False).to_numpy()
    indices = pairs[:, 0]
    if not (np.isfinite(labels).all() and np.isfinite(pairs).all()) or not np.array_equal(
        indices, np.floor(indices.clip(0, MAX_FEATURES))
    ):
        raise ValueError
    return labels, tokens.list.len().to_numpy() - 1, pairs


def _is_libsvm(line: str) -> bool:
    try:
        _libsvm_numbers([line])
    except ValueError:
        return False
    return True


def read_npz(stream: IO[bytes]) -> Arrays:
    with np.load(stream, allow_pickle=False) as arrays:
        if "X" not in arrays:
            raise DataError(f"It needs an array X, and y to fit, but holds {', '.join(arrays) or 'none'}.")
        X, y = arrays["X"], arrays.get("y")
    if np.ndim(X) != 2 or X.dtype.kind not in "biuf":
        raise DataError("Its array X must be a matrix of real numbers.")
    if y is not None and np.asarray(y).dtype.kind not in "biufSU":
        raise DataError("Its array y must hold real numbers or text.")
    return Arrays(X, y)


def read_sample(name: str) -> Any:
    """A polars frame whose last column is `target`."""
    if name not in SAMPLES:
        raise UsageError(f"There is no sample {name!r}. Choose from {', '.join(SAMPLES)}.")
    import polars as pl
    from sklearn import datasets

    sample = getattr(datasets, f"load_{name}")(**({"scaled": False} if name == "diabetes" else {}))
    target = sample.target_names[sample.target] if "target_names" in sample else sample.target
    frame = pl.DataFrame(sample.data, schema=[str(name) for name in sample.feature_names], orient="row")
    return frame.with_columns(target=pl.Series(target))
