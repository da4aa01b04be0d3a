"""The loss's parabola at a point, in the coefficients of some features, laid out for sweeps."""

from typing import Any

import numpy as np

from taut.matrix.grams import whole_registers
from taut.objective.losses import WestonWatkins, term_of
from taut.objective.problem import Point, Problem
from taut.solvers.class_rows import ByClass, lay_out
from taut.solvers.class_steps import Classes, eliminate_intercepts, measure_classes
from taut.solvers.lasso_steps import OneOutput, Schedule, add_scores, measure_columns

# A logistic loss's curvature changes e-fold with each unit of a score, so a step is held to a few.
_WARINESS = 0.4
_NEWCOMERS = 10


class Parabola:
    """`terms` are for the sweeps, and `state` is their arrays that are linear in the coefficients."""

    def __init__(
        self,
        problem: Problem,
        point: Point,
        features: np.ndarray,
        storage: Any,
        schedule: Schedule,
        damping: float,
    ) -> None:
        assert problem.l1 is not None
        self._point, self._features = point, features
        matrix, start, term = problem.matrix, point.theta[0, features], term_of(problem.loss)
        # The columns may be rounded, which would show where the loss bends over a small share of the targets.
        if term and not problem.quadratic and term.width < 1e-4 * problem.target_scale:
            scores = matrix.scores(point.theta)
        else:
            scores = np.full((1, matrix.n_rows), point.theta[0, -1] * matrix.intercept)
            if not problem.quadratic:
                add_scores(storage, schedule.lines, start, scores[0])
        bends = _row_bends(problem, point, problem.loss.evaluate(problem.targets, scores)[2], damping)[0]
        self._give = float(bends.sum() ** -0.5) if matrix.intercept else 0.0
        given = point.gradient[0, features], problem.l1[features], problem.l2[features]
        curvature, centre = np.empty((2, len(start)))
        drift, changes = self._give * point.gradient[:, -1], np.zeros(len(bends))
        self.terms = OneOutput(start, start.copy(), *given, curvature, centre, drift, bends, changes)
        self.state = self.terms.x, drift, changes
        measure_columns(storage, self.terms, schedule, self._give, 0.0 if term else _WARINESS)

    def value(self) -> float:
        terms = self.terms
        return _rise(terms) + 0.5 * float(terms.changes @ (terms.changes / (terms.bends + 1e-300)))

    def theta(self) -> np.ndarray:
        theta = self._point.theta.copy()
        theta[0, self._features] = self.terms.x
        theta[0, -1] -= self._give * self.terms.drift[0]
        return theta


class JointParabola:
    """`Parabola` for classes that compete. It has only the entries of θ that are in use or close to it."""

    def __init__(
        self,
        problem: Problem,
        point: Point,
        features: np.ndarray,
        storage: Any,
        schedule: Schedule,
        damping: float,
    ) -> None:
        assert problem.l1 is not None
        count, pinned = problem.outputs, isinstance(problem.loss, WestonWatkins)
        wanted = _likeliest(problem, point, features)
        places, classes = (np.ascontiguousarray(index) for index in np.nonzero(wanted.T))
        self._point, self._entries, columns = point, (classes, features[places]), features[places]
        unit = problem.mass / problem.live_rows  # Brings the bends within float32's range.
        bends = _class_bends(problem, point, damping) / unit
        rows, links = lay_out(bends, problem.targets[0], pinned, problem.matrix.sparse)
        self._give = _intercepts_give(links)[:, : count * problem.matrix.intercept]
        start, sizes, lanes = point.theta[self._entries], wanted.sum(axis=0), whole_registers(count)
        firsts, corners = (np.append(0, np.cumsum(lengths)) for lengths in (sizes, sizes**2))
        terms = Classes(
            start=start,
            x=start.copy(),
            slope=point.gradient[self._entries] / unit,
            l1=problem.l1[columns] / unit,
            l2=problem.l2[columns] / unit,
            classes=classes,
            firsts=firsts,
            corners=corners,
            curvatures=np.empty(corners[-1]),
            centres=np.zeros((len(start), lanes)),
            drift=point.gradient[:, -1] / unit @ self._give,
            rows=rows,
            scratch=np.zeros((lanes, lanes)),
            unit=unit,
        )
        measure_classes(storage, terms, schedule, 0.0 if pinned else _WARINESS)
        for k in range(count if isinstance(rows, ByClass) and problem.matrix.intercept else 0):
            own = np.flatnonzero(classes == k)
            terms.centres[own, :count] = rows.sums_of(storage.values[schedule.lines[places[own]]], k)
        self.terms = terms._replace(centres=terms.centres[:, :count] @ self._give)
        eliminate_intercepts(self.terms)
        self.state = terms.x, terms.drift, *rows.moving()

    def value(self) -> float:
        return _rise(self.terms) + self.terms.rows.value()

    def theta(self) -> np.ndarray:
        theta = self._point.theta.copy()
        theta[self._entries] = self.terms.x
        theta[:, -1] -= self._give @ self.terms.drift
        return theta


def entries_in_play(problem: Problem, point: Point, columns: np.ndarray, closeness: float) -> np.ndarray:
    """Which entries of these columns of θ are in use, or pulled by this share of their L1 weight."""
    assert problem.l1 is not None
    pulled = np.abs(point.gradient[:, columns]) >= closeness * problem.l1[columns]
    return pulled | (point.theta[:, columns] != 0.0)


def _likeliest(problem: Problem, point: Point, columns: np.ndarray) -> np.ndarray:
    """A column costs the square of its classes in play, so no more than its hardest pulled join at once."""
    wanted = entries_in_play(problem, point, columns, 0.9)
    if problem.outputs > _NEWCOMERS:
        used = point.theta[:, columns] != 0.0
        pulls = np.where(used, -1.0, np.abs(point.gradient[:, columns]))
        wanted &= used | (pulls >= np.partition(pulls, -_NEWCOMERS, axis=0)[-_NEWCOMERS])
    return wanted


def _rise(terms: OneOutput | Classes) -> float:
    """The parabola's value, but for the rows' curvature and a constant."""
    step, penalty = terms.x - terms.start, terms.l1 @ (np.abs(terms.x) - np.abs(terms.start))
    return float(step @ (terms.slope + 0.5 * terms.l2 * step) + penalty - 0.5 * terms.drift @ terms.drift)


def _row_bends(problem: Problem, point: Point, curvatures: np.ndarray, damping: float) -> np.ndarray:
    """Without some curvature everywhere, a column whose rows are all on a straight part would leap."""
    mean = point.bend / problem.outputs
    floored = np.maximum(curvatures + 1e-6 * mean + 1e-12 * problem.loss.stiffness, damping * mean)
    return floored * problem.row_weights(problem.matrix.block(slice(0, problem.matrix.n_rows)))


def _class_bends(problem: Problem, point: Point, damping: float) -> np.ndarray:
    loss: Any = problem.loss
    y = problem.targets
    by_class = loss.coupling(y, *loss.evaluate(y, problem.matrix.scores(point.theta))[1:])[0]
    return np.ascontiguousarray(_row_bends(problem, point, by_class, damping))


def _intercepts_give(links: np.ndarray) -> np.ndarray:
    """A root of the inverse Hessian in the intercepts. Any curvature will serve for moving all together."""
    values, vectors = np.linalg.eigh(np.diag(links.sum(axis=1)) - links + links.mean())
    return vectors / np.sqrt(np.maximum(values, 1e-12 * values[-1]))
