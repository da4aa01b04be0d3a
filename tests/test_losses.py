"""The losses, in NumPy and compiled, against exact arithmetic and against their own conjugates."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taut.matrix.dense import Dense, SmallDense
from taut.objective.problem import Problem
from taut.training import LOSSES, Settings

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
scores = st.floats(-600, 600)


def at_one_row(storage, loss, target, z):
    """The loss and its derivative at the scores z, through a whole pass."""
    matrix = storage(np.ones((1, 1)), np.zeros(1), intercept=False)
    problem = Problem(matrix, loss, np.array([[target]], np.int8), None, 1.0, len(z), np.zeros(1))
    point = problem.evaluate(np.array(z)[:, None])
    return point.objective, point.gradient[:, 0]


@pytest.mark.parametrize("storage", [SmallDense, Dense])
@quick
@given(z=scores)
def test_the_logistic_loss_keeps_its_digits(storage, z):
    value, slope = at_one_row(storage, LOSSES["logistic"].build(None), 1, [z])
    with mpmath.workdps(50):
        assert value == pytest.approx(float(mpmath.log1p(mpmath.exp(-z))), rel=1e-14, abs=0)
        assert slope[0] == pytest.approx(float(-1 / (1 + mpmath.exp(z))), rel=1e-14, abs=0)


@pytest.mark.parametrize("storage", [SmallDense, Dense])
@quick
@given(z=st.lists(st.floats(-300, 300), min_size=3, max_size=19))
def test_softmax_keeps_its_digits(storage, z):
    value, slopes = at_one_row(storage, LOSSES["logistic"].joint, 0, z)
    with mpmath.workdps(50):
        odds = [mpmath.exp(mpmath.mpf(score) - z[0]) for score in z[1:]]
        expected = [-sum(odds), *odds]
        assert value == pytest.approx(float(mpmath.log1p(sum(odds))), rel=1e-12, abs=0)
        np.testing.assert_allclose(slopes, [float(term / (1 + sum(odds))) for term in expected], rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in LOSSES if name != "hard_margin"])
@quick
@given(seed=st.integers(0, 2**32))
def test_the_conjugate_gives_a_plane_that_touches_from_below(name, seed):
    rng, entry = np.random.default_rng(seed), LOSSES[name]
    forms = [(entry.build(Settings(name, beta=0.7, quantile=0.2)), rng.choice([-1, 1], (1, 9)), 1)]
    forms += [(entry.joint, rng.integers(4, size=(1, 9)), 4)] if entry.classifies else []
    for loss, y, outputs in forms:
        here, elsewhere = 3 * rng.normal(size=(2, outputs, 9))
        value, u, _ = loss.evaluate(y, here.copy())
        height = np.ravel(loss.conjugate(y, u))
        np.testing.assert_allclose((u * here).sum(axis=0) - height, np.ravel(value), atol=1e-9)
        assert ((u * elsewhere).sum(axis=0) - height <= np.ravel(loss.evaluate(y, elsewhere)[0]) + 1e-9).all()
