"""Minimise a quadratic model plus an L1 penalty with no Hessian, by sweeping X's columns."""

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.problem import Point, Problem
from taut.solvers.lasso_steps import Schedule, sweep_round
from taut.solvers.parabolas import JointParabola, Parabola

_SHUFFLED_SWEEPS = 2  # Shuffling speeds the first sweeps. Over many, reading in order gains more.
_MOST_WORK = 1e8  # Entries between two looks for Ctrl-C.
_ROUND_COST = 30_000  # Python's part in one, in entries.
_FIRST_ROUND, _ROUND = 4, 3  # The work between leaps, in sweeps over all the columns.


def minimise_on_columns(
    problem: Problem,
    point: Point,
    features: np.ndarray,
    accuracy: float,
    sweeps: float,
    damping: float,
    least: float,
) -> tuple[np.ndarray, float, float]:
    """The new θ, its cost in sweeps over all the columns (about `sweeps` at most), and in entries.

    Sweeps end when they gain the share `accuracy` of what the first did, or the `least` worth having.
    """
    matrix = problem.matrix
    storage, lines = matrix.by_columns(features)
    schedule = Schedule(lines, *np.zeros((3, len(lines))))
    kind = JointParabola if problem.loss.joint else Parabola
    model = kind(problem, point, features, storage, schedule, damping)
    rng, whole, momentum = np.random.default_rng(0), max(schedule.costs.sum(), 1.0), _Momentum(*model.state)
    first = spent = enough = 0.0
    turn, leap_at = 0, _FIRST_ROUND * whole
    while spent < sweeps * whole:
        stop_if_cancelled()
        order, work = np.arange(len(lines)), min(leap_at - spent, _MOST_WORK)
        if turn < _SHUFFLED_SWEEPS:
            order, work = rng.permutation(order), work * (turn == _SHUFFLED_SWEEPS - 1)
        done, gain, complete = sweep_round(storage, model.terms, schedule, order, work, enough)
        first, spent, turn = first or gain, spent + done, turn + 1
        # While all the sweeps have cost less than half a pass, going further may save one.
        cheap = matrix.sparse and spent + _ROUND_COST * turn < 0.5 * matrix.entries
        enough = max(first * (accuracy**2 if cheap else accuracy), least)
        if complete and gain <= enough:
            break
        if gain > enough and leap_at <= spent < sweeps * whole:
            momentum.leap(model.value())
            leap_at = spent + _ROUND * whole
    return model.theta(), spent / whole, spent


class _Momentum:
    """Nesterov's, from one round of sweeps to the next. Where they crawl, it saves most of them."""

    def __init__(self, *state: np.ndarray) -> None:
        """The arrays are linear in the coordinates, and are moved in place."""
        self._state, self._before = state, state
        self._value, self._rounds = -np.inf, 0

    def leap(self, value: float) -> None:
        """It starts afresh whenever the model's `value` has risen."""
        self._rounds = self._rounds + 1 if value < self._value else 0
        reached = tuple(array.copy() for array in self._state)
        for array, before in zip(self._state, self._before, strict=True):
            array += self._rounds / (self._rounds + 3) * (array - before)
        self._before, self._value = reached, value
