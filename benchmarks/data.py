"""Generated and real data, each as a pair (X, y)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import signal, sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import scale as standardize

Data = tuple[Any, np.ndarray]


@dataclass(frozen=True)
class Source:
    """Where data comes from. `scale` shrinks the number of rows, for a quick trial."""

    directory: Path = Path(__file__).resolve().parents[2] / "shared" / "data"
    seed: int = 0
    scale: float = 1.0

    def rows(self, n: int) -> int:
        return max(round(n * self.scale), min(n, 600))

    def columns(self, n: int, d: int) -> tuple[np.ndarray, np.random.Generator]:
        """Columns of unit variance and mean near 0, with correlation 0.7^k between those k apart."""
        rng = np.random.default_rng(self.seed)
        noise, fresh = rng.standard_normal((self.rows(n), d)), np.sqrt(1 - 0.7**2)
        noise[:, 0] /= fresh
        X = signal.lfilter([fresh], [1, -0.7], noise)
        X += rng.normal(scale=0.5, size=d)
        return X, rng

    def classes(self, n: int, d: int, n_classes: int = 2) -> Data:
        X, rng = self.columns(n, d)
        return X, _noisy_labels(X, n_classes, rng)

    def separable(self, n: int, d: int) -> Data:
        """Two classes, less the 4% of rows that lie nearest to a plane between them."""
        X, rng = self.columns(n, d)
        scores = _signal(X, 1, rng)[:, 0] + 0.5
        clear = np.abs(scores) > 0.1
        return X[clear], (scores[clear] > 0).astype(int)

    def regression(self, n: int, d: int, outliers: float = 0.0, every: int = 1) -> Data:
        """Unit normal noise, with outliers from a wide Student's t. One column in `every` counts."""
        X, rng = self.columns(n, d)
        wild = (rng.random(len(X)) < outliers) * 10 * rng.standard_t(2, len(X))
        return X, 1 + _signal(X[:, ::every], 1, rng)[:, 0] + rng.standard_normal(len(X)) + wild

    def text(self, n: int, d: int, n_classes: int = 2) -> Data:
        """Unit TF-IDF rows: words of Zipf frequency, and log-normal lengths of about 100 distinct words."""
        rng = np.random.default_rng(self.seed)
        n, d = self.rows(n), self.rows(d)
        frequency = 1 / (np.arange(d) + 2.7)
        documents = np.repeat(np.arange(n), 1 + rng.lognormal(4.55, 0.7, n).astype(int))
        words = rng.choice(d, len(documents), p=rng.permutation(frequency / frequency.sum()))
        counts = sparse.csr_matrix((np.ones(len(words)), (documents, words)), shape=(n, d))
        X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
        X.sort_indices()
        return X, _noisy_labels(X, n_classes, rng)

    def sample(self, name: str) -> Data:
        """One of scikit-learn's small sets, standardised."""
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        return standardize(X), y

    def libsvm(self, name: str) -> Data:
        X, y = datasets.load_svmlight_file(self.directory / name)
        X = sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)
        return self._head(X, _numbered(y))

    def densified(self, name: str) -> Data:
        X, y = self.libsvm(name)
        return X.toarray(), y

    def news20(self, binary: bool = False) -> Data:
        """The binary problem sets the first ten groups against the last ten."""
        X, y = self.libsvm("news20.svm.gz")
        return X, y // 10 if binary else y

    def mnist(self, n_digits: int = 10) -> Data:
        """The training rows of the first digits, scaled to [0, 1]."""
        with np.load(self.directory / "mnist.npz") as file:
            X, y = self._head(file["X"][:60_000], file["y"][:60_000])
        return X[y < n_digits] / 255, _numbered(y[y < n_digits])

    def letter(self, binary: bool = False) -> Data:
        """The binary problem sets A to M against N to Z."""
        X, y = self.table("letter.csv.gz", "lettr")
        return X, y // 13 if binary else y

    def table(self, name: str, target: str) -> Data:
        """A table of numbers, standardised."""
        frame = pl.read_csv(self.directory / name, infer_schema_length=None)
        y = frame[target].to_numpy()
        X = standardize(frame.drop(target).to_numpy(order="c").astype(np.float64))
        return self._head(X, y if frame[target].dtype.is_float() else _numbered(y))

    def flights(self, binary: bool = False) -> Data:
        """The arrival delay in quarters of an hour, or whether it exceeds one. Rows are in date order."""
        numbers = ["day", "dep_delay", "sched_dep_time", "sched_arr_time", "distance"]
        categories = ["month", "carrier", "origin"]
        frame = pl.read_csv(self.directory / "flights.csv.gz", null_values="NA").drop_nulls("arr_delay")
        indicators = frame[categories].to_dummies(drop_first=True).to_numpy()
        X = np.hstack([standardize(frame[numbers].to_numpy().astype(np.float64)), indicators])
        delay = frame["arr_delay"].to_numpy() / 15
        # Shrinking keeps rows from the whole year, so that no month's indicator is empty.
        step = len(X) // self.rows(len(X))
        return np.ascontiguousarray(X[::step]), ((delay > 1).astype(int) if binary else delay)[::step].copy()

    def _head(self, X: Any, y: np.ndarray) -> Data:
        n = self.rows(len(y))
        return X[:n], y[:n]


def _numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def _signal(X: Any, n_outputs: int, rng: np.random.Generator) -> np.ndarray:
    """Random linear scores of mean 0 and standard deviation 2."""
    return 2 * standardize(X @ rng.standard_normal((X.shape[1], n_outputs)))


def _noisy_labels(X: Any, n_classes: int, rng: np.random.Generator) -> np.ndarray:
    """Draws from a softmax model with unequal class sizes."""
    scores = _signal(X, n_classes, rng) + np.linspace(1, 0, n_classes)
    return _numbered(np.argmax(scores + rng.gumbel(size=scores.shape), axis=1))
