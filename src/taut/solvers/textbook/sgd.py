"""Stochastic gradient descent on mini-batches of shuffled rows, which are read where they lie."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.matrix.base import read_only
from taut.objective.losses import Logistic, Piecewise, Softmax, WestonWatkins
from taut.objective.problem import Problem
from taut.solvers.textbook.method import Iterate, Start
from taut.solvers.textbook.rates import FirstOrder, Frame, typical_bend

# A vector loop over this many columns costs about what one stored entry does.
_COLUMNS_PER_ENTRY = 4
_RETRIES = 10
# Steps over which the automatic rate of a stream stays level, before it falls as 1/√steps.
_LEVEL_STEPS = 10


@dataclass
class Memory:
    """What a run hands on to the stream's next batch. Coefficients are in the user's units."""

    steps: int = 0
    batches: int = 0
    force: float = 0.0
    objective: float = 0.0
    last: np.ndarray | None = None
    velocity: np.ndarray | None = None


@dataclass(frozen=True)
class SGD(FirstOrder):
    """Mini-batch SGD. `FirstOrder` and `Method` describe the other options.

    A step is one batch, and by default each epoch ends in a check. The automatic rate is the largest that is
    stable, and by default follows the "cosine" schedule.

    Args:
        batch_size: rows to a step.
        epochs: passes over the rows.
        shuffle: whether each epoch takes the rows in a new random order.
    """

    batch_size: int = 32
    epochs: int = 20
    shuffle: bool = True

    length = "epochs"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_count("batch_size")

    def steps_from(self, problem: Problem, start: Start) -> Iterator[Iterate]:
        run = _Run(self, problem, start)
        for _ in range(1 if start.memory else self.epochs):
            order = start.rng.permutation(run.rows) if self.shuffle else run.rows
            while len(order):
                count = self.check_every - run.taken % self.check_every if self.check_every else len(order)
                rows, order = order[: count * run.batch_size], order[count * run.batch_size :]
                yield run.advance(rows)
        run.remember()


class _Run:
    def __init__(self, sgd: SGD, problem: Problem, start: Start) -> None:
        from taut.solvers.textbook.sgd_steps import State

        self.sgd, self.problem, self.start = sgd, problem, start
        matrix, weights, point = problem.matrix, problem.weights, start.point
        self.rows = np.arange(matrix.n_rows) if weights is None else np.flatnonzero(weights)
        self.weights = np.empty(0) if weights is None else weights * (problem.unit * len(self.rows))
        self.batch_size = min(sgd.batch_size, len(self.rows))
        self.taken, self.passes = 0, 0.0

        memory = self.memory = start.memory or Memory()
        memory.force, memory.objective = memory.force + point.force, memory.objective + point.objective
        memory.batches += 1
        self.ceiling = max(point.objective, memory.objective / memory.batches)
        bend = typical_bend(problem, memory.force, memory.objective)
        entries = sgd.batch_size * matrix.entries / matrix.n_rows
        by_touch = matrix.width > 256 + _COLUMNS_PER_ENTRY * entries
        if sgd.has_fixed_rate:
            frame, self.rate = Frame.of_user(problem), float(sgd.learning_rate)
        else:
            frame = Frame.standard(problem, start.moments, bend, centred=not by_touch)
            self.rate = frame.stable_rate(problem, bend, self.batch_size) * (1.0 - sgd.momentum)

        theta = point.theta.copy() if memory.last is None else self._shifted(memory.last, 1.0)
        velocity = np.zeros_like(theta[: len(theta) * bool(sgd.momentum)])
        lag = np.zeros_like(theta[: len(theta) * bool(sgd.average)])
        self.mover, repeats = self._by_touch(frame) if by_touch else self._by_column(frame)
        self.state = State(
            theta,
            velocity if memory.velocity is None or not sgd.momentum else memory.velocity.copy(),
            lag,
            float(sgd.momentum),
            np.empty(0) if problem.l1 is None else problem.l1 * repeats,
            matrix.intercept,
        )

    def _by_column(self, frame: Frame) -> tuple[Any, Any]:
        from taut.solvers.textbook.sgd_steps import AllColumns

        self._untouched = np.empty(0, np.intp)
        return AllColumns(*frame, self.problem.l2, np.empty(len(frame.shares))), 1.0

    def _by_touch(self, frame: Frame) -> tuple[Any, Any]:
        from taut.solvers.textbook.sgd_steps import TouchedColumns, count_touches

        matrix = self.problem.matrix
        counts = count_touches(matrix.by_rows(), self.rows, matrix.width)
        self._untouched = np.flatnonzero((counts == 0.0) & self.start.point.theta.any(axis=0))
        repeats = len(self.rows) / np.maximum(counts, 1.0)
        return TouchedColumns(np.column_stack([frame.shares, self.problem.l2 * repeats])), repeats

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
        factors[-1] *= n_rows / self.batch_size - (count - 1)  # A short batch is noisier.
        return factors

    def _step(self, order: np.ndarray, rates: np.ndarray) -> None:
        from taut.solvers.textbook.sgd_steps import move_by, score_batch, take_steps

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
                u = problem.loss.evaluate(targets[:, rows], score_batch(storage, state, rows).T)[1]
                u = np.ascontiguousarray((u * (weights[rows] if len(weights) else 1.0)).T / len(rows))
                move_by(storage, self.mover, state, rows, u, rates[first], time)
            else:
                own_rates = rates[first : first + count]
                take_steps(storage, rule, self.mover, state, targets, weights, rows, room, own_rates, time)
        if len(idle := self._untouched):  # They owe their penalty all the same.
            owed, before = rates.sum() * self.mover.columns[idle, 0], state.theta[:, idle]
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
    from taut.solvers.textbook.sgd_steps import Chances, EachOutput, Rivals

    if isinstance(loss, Piecewise | Logistic):
        return EachOutput(loss)
    if isinstance(loss, WestonWatkins):
        return Rivals(loss.term)
    return Chances() if isinstance(loss, Softmax) else None
