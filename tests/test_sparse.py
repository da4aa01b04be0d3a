"""The compiled loops over sparse rows, against SciPy."""

import numpy as np
import pytest
from scipy import sparse

import taut
from taut.matrix import as_matrix
from taut.matrix.parallel import using_threads
from taut.matrix.sparse import Sparse


def ragged(seed, n_rows, n_columns, dtype=np.float64):
    """Rows of every short length, some empty, with their columns in no order."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 30, n_rows)
    starts, strides = rng.integers(n_columns, size=n_rows), rng.integers(1, n_columns // 30, n_rows)
    indices = np.concatenate(
        [
            (start + stride * np.arange(k)) % n_columns
            for start, stride, k in zip(starts, strides, lengths, strict=True)
        ]
    )
    data, indptr = rng.normal(size=len(indices)).astype(dtype), np.append(0, lengths.cumsum())
    return sparse.csr_array((data, indices.astype(np.int32), indptr.astype(np.int32)), (n_rows, n_columns))


@pytest.mark.parametrize(("n_jobs", "dtype"), [(1, np.float64), (3, np.float64), (2, np.float32)])
def test_products_and_columns_match_scipy(n_jobs, dtype):
    X, rng = ragged(0, 20_000, 700, dtype), np.random.default_rng(1)
    exact, w, u = X.astype(np.float64), rng.normal(size=700), rng.normal(size=20_000)
    with using_threads(n_jobs):
        matrix = Sparse.of(X, None, compiled=True)
        np.testing.assert_allclose(matrix.scores(w[None])[0], exact @ w, atol=1e-12)
        np.testing.assert_allclose(matrix.pull(u[None])[0], u @ exact, atol=1e-11)
        np.testing.assert_allclose(matrix.scales**2, exact.power(2).mean(axis=0), rtol=1e-12)
        for by_column in (np.full(700, 3.0), w * w):
            np.testing.assert_allclose(matrix.row_norms(by_column), exact.power(2) @ by_column, rtol=1e-12)
        columns, expected = matrix.by_columns(np.arange(700))[0], X.astype(np.float32).tocsc()
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(columns, name), getattr(expected, name))


@pytest.mark.parametrize("compiled", [False, True])
def test_empty_columns_are_left_out(compiled):
    X = ragged(2, 500, 40_000)
    columns, narrow = Sparse.of(X, None, compiled).occupied
    np.testing.assert_array_equal(np.sort(columns), np.unique(X.indices))
    assert (narrow.values != X[:, columns]).nnz == 0


@pytest.mark.parametrize("row", [0, 19_999])
def test_a_repeated_entry_is_summed_whichever_thread_meets_it(row):
    X = ragged(3, 20_000, 700)
    start = X.indptr[row]
    assert X.indptr[row + 1] > start + 1
    X.indices[start + 1] = X.indices[start]
    with using_threads(2):
        norms = Sparse.of(X, None, compiled=True).row_norms(np.ones(700))
    assert norms[row] == pytest.approx(np.square(X[[row]].toarray()).sum())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_rows_lone_columns_become_one_and_lose_nothing(dtype):
    X = ragged(4, 1500, 40_000, dtype)
    X.data[::50], X.data[1::50] = 0.0, 1e-170
    columns, narrow, basis = Sparse.of(X, None, compiled=True).condensed
    assert len(columns) == narrow.n_columns < 0.6 * len(np.unique(X.indices))
    assert abs(basis.T @ basis - sparse.eye_array(len(columns))).max() < 1e-15
    restored = sparse.csr_array(narrow.values @ basis.T)
    np.testing.assert_allclose(restored[X.nonzero()], X[X.nonzero()], rtol=1e-15)
    assert restored.count_nonzero() == X.count_nonzero()


def test_ridge_on_mostly_lone_columns_is_the_closed_form():
    rng = np.random.default_rng(5)
    X = sparse.random_array((600, 1_000_000), density=9e-4, format="csr", rng=rng)
    y, centre = rng.normal(size=(600, 2)), np.eye(600) - 1 / 600
    assert as_matrix(X, intercept=True).condensed is not None
    dual = np.linalg.solve(centre @ (X @ X.T).toarray() @ centre + 600 * 0.5 * np.eye(600), centre @ y)
    model = taut.LinearRegressor(alpha=0.5, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.coef_.T, X.T @ dual, atol=1e-8)
    np.testing.assert_allclose(model.intercept_, (y - X @ (X.T @ dual)).mean(axis=0), atol=2e-6)


@pytest.mark.parametrize(
    ("n_jobs", "size", "kept"), [(1, 1.0, np.float32), (3, 1.0, np.float32), (1, 1e60, np.float64)]
)
def test_columns_are_copied_as_they_are_wanted(n_jobs, size, kept):
    X, rng = size * ragged(3, 20_000, 700), np.random.default_rng(4)
    with using_threads(n_jobs):
        matrix = Sparse.of(X, None, compiled=True)
        for count in (0, 5, 40, 1, 40, 40, 40, 40, 700):
            columns = rng.permutation(700)[:count]
            storage, lines = matrix.by_columns(columns)
            held = sparse.csr_array(tuple(storage), (len(storage.indptr) - 1, 20_000))
            assert (X[:, columns].astype(kept) != held[lines].T).nnz == 0
            assert count != 5 or held.nnz == X[:, columns].nnz
