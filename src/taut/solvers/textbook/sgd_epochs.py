"""What SGD does between its compiled steps: choose their kind and rates, and watch over them."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.matrix.base import read_only
from taut.objective.losses import Logistic, Piecewise, Softmax, WestonWatkins
from taut.objective.problem import Problem
from taut.solvers.textbook import sgd_steps as steps
from taut.solvers.textbook.method import Iterate, Start
from taut.solvers.textbook.rates import Frame, depth, typical_bend

if TYPE_CHECKING:
    from taut.solvers.textbook.sgd import SGD

# A vector loop over this many columns costs about what one stored entry does.
_FEW_COLUMNS, _COLUMNS_PER_ENTRY = 256, 4
# Centring a sparse column costs every step something, so only so many are centred.
_FEW_CENTRED, _ENTRIES_PER_CENTRED = 16, 16
# Common words go together. Scaled down in full, they would make directions too slow for a 1/t schedule.
_SPARSE_DAMPING = 0.2
# How many times over the penalty must pull the coefficients back in a run, for that schedule to be used.
_SETTLED = 3.0
_RETRIES = 10
# Steps over which the automatic rate of a stream stays level, before it falls as 1/√steps.
_LEVEL_STEPS = 10


@dataclass
class Memory:
    """What a run hands on to the stream's next batch. Coefficients are in the user's units."""

    steps: int = 0
    batches: int = 0
    force: float = 0.0
    depth: float = 0.0
    objective: float = 0.0
    last: np.ndarray | None = None
    velocity: np.ndarray | None = None


class Epochs:
    """One run of SGD on one problem."""

    def __init__(self, sgd: "SGD", problem: Problem, start: Start) -> None:
        self.sgd, self.problem, self.start = sgd, problem, start
        matrix, weights, point = problem.matrix, problem.weights, start.point
        self.rows = np.arange(matrix.n_rows) if weights is None else np.flatnonzero(weights)
        self.weights = np.empty(0) if weights is None else weights * (problem.unit * len(self.rows))
        self.batch_size = min(sgd.batch_size, len(self.rows))
        self.taken, self.passes = 0, 0.0

        memory = self.memory = start.memory or Memory()
        memory.force, memory.objective = memory.force + point.force, memory.objective + point.objective
        memory.depth, memory.batches = memory.depth + depth(problem, point), memory.batches + 1
        self.ceiling = max(point.objective, memory.objective / memory.batches)

        theta = point.theta.copy() if memory.last is None else self._shifted(memory.last, 1.0)
        velocity = np.zeros_like(theta[: len(theta) * bool(sgd.momentum)])
        velocity = velocity if memory.velocity is None or not sgd.momentum else memory.velocity.copy()
        lag = np.zeros_like(theta[: len(theta) * bool(sgd.average)])
        l1 = np.empty(0) if problem.l1 is None else problem.l1.copy()
        self.state = steps.State(theta, velocity, lag, float(sgd.momentum), l1, matrix.intercept, np.ones(1))

        self._untouched = np.empty(0, np.intp)
        self._decay = (
            0.0  # The curvature that the penalty gives a typical column, where that sets the schedule.
        )
        entries = sgd.batch_size * matrix.entries / matrix.n_rows
        if matrix.width <= _FEW_COLUMNS + _COLUMNS_PER_ENTRY * entries:
            self.mover: Any = steps.AllColumns(*self._frame(math.inf), problem.l2, np.empty(matrix.width))
        elif sgd.momentum or sgd.average or len(l1):
            self.mover = self._by_touch(self._frame(0))
        else:
            self.mover = self._by_scale(self._frame(_FEW_CENTRED + entries // _ENTRIES_PER_CENTRED))

    def _frame(self, most_centred: float) -> Frame:
        """Choose the coordinates, and the rate in them."""
        sgd, problem = self.sgd, self.problem
        if sgd.has_fixed_rate:
            self.rate = float(sgd.learning_rate)
            return Frame.of_user(problem)
        bend = typical_bend(problem, self.memory.force, self.memory.depth)
        damping = 1.0 if most_centred == math.inf else _SPARSE_DAMPING
        frame = Frame.standard(problem, self.start.moments, damping * bend, most_centred)
        self.rate = frame.stable_rate(problem, bend, self.batch_size) * (1.0 - sgd.momentum)
        return frame

    def _by_touch(self, frame: Frame) -> Any:
        matrix, state = self.problem.matrix, self.state
        counts = steps.count_touches(matrix.by_rows(), self.rows, matrix.width)
        self._untouched = np.flatnonzero(((counts == 0.0) & state.theta.any(axis=0))[: matrix.n_columns])
        repeats = len(self.rows) / np.maximum(counts, 1.0)
        state.l1[:] *= repeats[: len(state.l1)]
        return steps.TouchedColumns(frame.shares, self.problem.l2 * repeats)

    def _by_scale(self, frame: Frame) -> Any:
        shares, n_columns = frame.shares, self.problem.matrix.n_columns
        decays = (shares * self.problem.l2)[:n_columns]
        decay = float(decays.max())
        if not self.state.theta[:, :n_columns].any():  # A 1/t schedule is slow to forget any other start.
            self._decay = float(decays.mean())
        # Automatic shares can be raised a little, to make most columns decay alike.
        unlike = decays < (1.0 if self.sgd.has_fixed_rate else 0.7) * decay
        if decay:
            shares[:n_columns] *= np.where(unlike, 1.0, decay / decays)
        others, centred = (np.flatnonzero(chosen).view(np.uint64) for chosen in (unlike, frame.centres))
        spared = 1.0 - decays[others] / decay
        return steps.ScaledColumns(shares, centred, frame.centres[centred], decay, others, spared, np.ones(1))

    def advance(self, rows: np.ndarray) -> Iterate:
        """Step through these rows; again, at a lower automatic rate, if that does worse than the start."""
        sgd, problem = self.sgd, self.problem
        factors = self._factors(len(rows))
        saved = [array.copy() for array in self.state[:3]]
        for retries_left in reversed(range(_RETRIES)):
            self._step(rows, self.rate * factors)
            self.passes += len(rows) / len(self.rows)
            theta = self._result(self.taken + len(factors))
            objective = problem.evaluate(theta).objective
            if sgd.has_fixed_rate or objective <= self.ceiling or not retries_left:
                break
            for array, old in zip(self.state[:3], saved, strict=True):
                array[:] = old
            self.rate *= 0.25
        self.taken += len(factors)
        return Iterate(self.taken, self.passes, theta, objective)

    def _factors(self, n_rows: int) -> np.ndarray:
        sgd, count = self.sgd, -(-n_rows // self.batch_size)
        taken = self.memory.steps + self.taken + np.arange(count)
        total = math.inf if self.start.memory else sgd.epochs * -(-len(self.rows) // self.batch_size)
        if sgd.has_fixed_rate:
            return sgd.factors(taken, total)
        factors = sgd.factors(taken, total, "cosine")
        if self.start.memory and sgd.schedule is None:  # A stream has no end to aim at.
            factors = (1.0 + taken / _LEVEL_STEPS) ** -0.5
        elif sgd.schedule is None and self.rate * self._decay**2 * total > _SETTLED:
            factors = 1.0 / (1.0 + self.rate * self._decay * taken)  # Best where the curvature is known.
        factors[-1] *= n_rows / self.batch_size - (count - 1)  # A short batch is noisier.
        return factors

    def _step(self, order: np.ndarray, rates: np.ndarray) -> None:
        problem, state, size, weights = self.problem, self.state, self.batch_size, self.weights
        storage, targets, rule = problem.matrix.by_rows(), read_only(problem.targets), _rule(problem.loss)
        # Kernels are kept short, so that Ctrl-C is heard.
        count = (
            1 if rule is None else (problem.matrix.n_rows << 24) // (size * (problem.matrix.entries + 1)) + 1
        )
        room = np.empty((size, problem.outputs))
        for first in range(0, len(rates), count):
            rows, time = order[first * size : (first + count) * size], self.taken + first
            if rule is None:
                u = problem.loss.evaluate(targets[:, rows], steps.score_batch(storage, state, rows).T)[1]
                u = np.ascontiguousarray((u * (weights[rows] if len(weights) else 1.0)).T / len(rows))
                steps.move_by(storage, self.mover, state, rows, u, rates[first], time)
            else:
                own_rates = rates[first : first + count]
                steps.take_steps(
                    storage, rule, self.mover, state, targets, weights, rows, room, own_rates, time
                )
        state.theta[:, : problem.matrix.n_columns] *= state.scale
        state.scale[0] = 1.0
        if len(idle := self._untouched):  # They owe their penalty all the same.
            owed, before = rates.sum() * self.mover.shares[idle], state.theta[:, idle]
            l1 = 0.0 if problem.l1 is None else owed * problem.l1[idle]
            state.theta[:, idle] = (before - np.clip(before, -l1, l1)) * np.exp(-owed * problem.l2[idle])

    def _result(self, taken: int) -> np.ndarray:
        if not self.sgd.average:
            return self.state.theta.copy()
        earlier = self.memory.steps
        return (earlier * self.start.point.theta + taken * self.state.theta - self.state.lag) / (
            earlier + taken
        )

    def remember(self) -> None:
        memory = self.memory
        memory.steps += self.taken
        memory.last, memory.velocity = self._shifted(self.state.theta, -1.0), self.state.velocity

    def _shifted(self, theta: np.ndarray, sign: float) -> np.ndarray:
        """To the matrix's coordinates, or back."""
        matrix, moved = self.problem.matrix, theta.copy()
        moved[:, -1] += sign * (theta[:, : matrix.n_columns] @ matrix.shift)
        return moved


def _rule(loss: Any) -> Any:
    """The loss's derivative for one row, if it can be compiled."""
    if isinstance(loss, Piecewise | Logistic):
        return steps.EachOutput(loss)
    if isinstance(loss, WestonWatkins):
        return steps.Rivals(loss.term)
    return steps.Chances() if isinstance(loss, Softmax) else None
