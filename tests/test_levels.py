"""Problems whose columns are mostly the levels of one category."""

import numpy as np
import pytest
from reference import REGRESSION
from scipy import sparse
from test_sparse_routes import assert_truly_certified

import taut
from taut.matrix import as_matrix
from taut.solvers.absorbed import Absorbed


def indicators(codes, count):
    """A code below zero is a row with no level."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), count))


def nested_table(rng, n_rows=1500, n_levels=300, gaps=0.05):
    """Numbers, a category, a finer one within it, and a third; and where the finer one's columns are."""
    fine = rng.integers(n_levels, size=n_rows)
    parts = [
        sparse.csr_array(rng.normal(size=(n_rows, 3)) + rng.normal(size=(n_rows, 1))),
        indicators(fine % 9, 9),
        indicators(np.where(rng.random(n_rows) < gaps, -1, fine), n_levels),
        indicators(rng.integers(25, size=n_rows), 25),
    ]
    order = rng.permutation(4)
    first = sum(parts[k].shape[1] for k in order[: order.tolist().index(2)])
    return sparse.hstack([parts[k] for k in order], format="csr"), slice(first, first + n_levels)


@pytest.mark.parametrize("seed", range(12))
def test_the_run_is_found_and_its_products_are_the_gram_matrix(seed):
    rng = np.random.default_rng(seed)
    X, run = nested_table(rng, gaps=0.05 * (seed % 3))
    matrix, weights = as_matrix(X, intercept=bool(seed % 2)), rng.random(X.shape[0])
    levels, design = matrix.levels, matrix.block(slice(0, X.shape[0])).design()
    assert levels.run == run
    gram, (diagonal, mixed, others) = design.T * weights @ design, levels.products(weights)
    np.testing.assert_allclose(np.diag(diagonal), gram[run, run], rtol=1e-12)
    np.testing.assert_allclose(mixed.values.toarray(), gram[run, levels.others], atol=1e-12)
    np.testing.assert_allclose(others, gram[np.ix_(levels.others, levels.others)], atol=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_no_row_has_two_entries_in_a_run(seed):
    """Some rows get stray entries that a probe would miss, and in half the cases columns are out of order."""
    rng = np.random.default_rng(seed)
    X, _ = nested_table(rng, n_rows=9000, n_levels=1000)
    X = X + sparse.random_array(X.shape, density=3e-7 * (seed % 4), format="csr", rng=rng)
    if seed % 2:
        rows = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
        order = np.lexsort([rng.random(X.nnz), rows])
        X = sparse.csr_array((X.data[order], X.indices[order], X.indptr), X.shape)
    levels = as_matrix(X, intercept=False).levels
    assert levels is not None or seed % 4
    assert levels is None or (X[:, levels.run] != 0).sum(axis=1).max() == 1


@pytest.mark.parametrize("compiled_from", [0, 1 << 30])
@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "squared_hinge"])
def test_eliminating_the_levels_reaches_the_optimum(loss, compiled_from, monkeypatch):
    built, build = [], Absorbed.__post_init__
    monkeypatch.setattr(Absorbed, "__post_init__", lambda metric: built.append(build(metric)))
    monkeypatch.setattr("taut.matrix.COMPILED_ENTRIES", compiled_from)
    rng = np.random.default_rng(0)
    X, _ = nested_table(rng)
    y, weights = X @ rng.normal(size=X.shape[1]) + rng.normal(size=1500), rng.integers(3, size=1500) * 1.0
    kind, y = (taut.LinearRegressor, y) if loss in REGRESSION else (taut.LinearClassifier, y > np.median(y))
    assert_truly_certified(kind(loss, alpha=1e-4), X, y, weights)
    assert built


def test_several_outputs_are_tuned_as_they_are_on_dense_columns():
    rng = np.random.default_rng(1)
    X, _ = nested_table(rng)
    y = X @ rng.normal(size=(X.shape[1], 2)) + rng.normal(size=(1500, 2))
    found, expected = (taut.LinearRegressor(alpha=[1e-2, 1e-3, 1e-4]).fit(M, y) for M in (X, X.toarray()))
    np.testing.assert_allclose(found.cv_scores_, expected.cv_scores_, rtol=2e-3)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-2)
