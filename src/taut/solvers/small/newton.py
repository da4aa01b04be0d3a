"""Newton's method for a small smooth problem, under any penalty."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from taut.matrix.dense import SmallBlock
from taut.objective.losses import Piecewise, term_of
from taut.objective.problem import Problem
from taut.solvers.effort import Solution
from taut.solvers.small.design import LARGEST_ORDER, Design
from taut.solvers.small.signs import lasso_step

_MOST_PASSES, _MOST_CUTS = 30, 6
# Decrements, as shares of the objective, below which a Hessian is kept, a dear one is, and a proof is tried.
_SETTLED, _NEARLY_SETTLED, _POLISHED = 1e-8, 1e-5, 1e-24
# Under an L1 penalty the Hessian may be singular, and still the minimiser is found along its flat directions.
_DAMPING = 1e-13
# Features that may join at a step, if so many are not yet in use.
_CANDIDATES = 25
_MOST_WEIGHED = LARGEST_ORDER + 2 * _CANDIDATES  # Coefficients, in one step.
# Past this many multiplications a Hessian is in float32, while its pivots keep this share of its diagonal.
_DEAR_HESSIAN, _LEAST_PIVOT = 1_000_000, 1e-3


class _Point(NamedTuple):
    theta: np.ndarray
    data_term: float
    data_gradient: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    objective: float
    gradient: np.ndarray  # Of everything but the L1 penalty.


class _Hessian(NamedTuple):
    of_data: np.ndarray
    curvatures: np.ndarray
    places: np.ndarray | None  # Its part of θ, unless it has all.


class _Progress(NamedTuple):
    problem: Problem
    point: _Point
    hessian: _Hessian | None


class Newton:
    def __init__(self, design: Design) -> None:
        self.design, self.problem = design, design.problem
        self._passes = self._cuts = 0
        self._hessian: _Hessian | None = None
        self._system: np.ndarray | None = None  # That with the L2 penalty; without an L1 penalty, its factor.
        width = len(design.columns)
        dear = design.columns.size * width > _DEAR_HESSIAN
        self._on_few = design.l1 is not None and (
            len(design.l1) > LARGEST_ORDER
            or width > max(2 * _CANDIDATES, self.problem.live_rows)
            or (dear and width > 3 * _CANDIDATES and term_of(self.problem.loss) is None)
        )
        self._single = dear and self.problem.outputs == 1 and not self.problem.quadratic
        self._settled = _NEARLY_SETTLED if dear else _SETTLED

    def minimise(self, start: Solution | None, tol: float) -> Solution | None:
        """`tol` matters only to a model that needs no proof."""
        design, term = self.design, term_of(self.problem.loss)
        point, gain, retried = self._first_point(start), float(start is None), False
        gain_before = math.inf
        huber = term if term and term.high < math.inf else None
        # A logistic loss flattens as it falls, so whole steps fall short until the optimum is near.
        stretch = 1.5 if term is None and start is None else 1.0
        while self._passes < _MOST_PASSES:
            if huber and gain > 0.01:
                self._bend(point, huber, min(gain, 1.0))
            if (hessian := self._hessian) and self._passes:
                settled = gain <= min(self._settled, 0.01 * gain_before)
                if (point.curvatures != hessian.curvatures).any() if term else not settled:
                    self._hessian = self._system = None
            features = self._features(point) if self._on_few else None
            if features is not None and len(features) * self.problem.outputs > _MOST_WEIGHED:
                return Solution(point.theta.reshape(self.problem.outputs, -1), math.inf)
            if (step := self._aim(point, features)) is None:
                return None
            slope = point.gradient if design.l1 is None else point.gradient + design.l1 * np.sign(point.theta)
            decrement = float(step.dot(slope))
            gain_before = gain or math.inf
            gain = decrement / point.objective if 0.0 < point.objective < math.inf else math.nan
            # Huber's curvature ends at its width, and beyond that a decrement says nothing of the gain.
            scored = gain <= 0.1 * tol and not (huber and decrement > 0.1 * tol * huber.width)
            if gain <= _POLISHED if design.effort.proof else scored:
                found = self._conclude(point, step)
                if found or retried:
                    return found
                retried = True  # The gradient may lack a digit or two that the next step brings.
            if math.isnan(gain) or not (moved := self._search(point, step, stretch if gain > 1e-3 else 1.0)):
                return None
            if term is None and design.l1 is None and decrement > 0.0:
                slope_left = float(step.dot(moved.gradient)) / decrement
                stretch = min(max(1.0 + 2.0 * stretch * slope_left, 1.0), 2.5)
            else:
                stretch = 1.0
            point = moved
        return None

    def _first_point(self, start: Solution | None) -> _Point:
        if start is None:
            return self._evaluate(np.zeros(len(self.design.l2)))
        if isinstance(earlier := start.progress, _Progress) and self.problem.has_rows_of(earlier.problem):
            self._hessian = earlier.hessian
            return self._penalised(*earlier.point[:5])
        return self._evaluate(start.theta.ravel())

    def _bend(self, point: _Point, huber: Piecewise, share: float) -> None:
        """Give the rows on straight parts a share of the curvature that reweighted least squares would."""
        errors = np.abs(point.theta.dot(self.design.columns) - self.design.targets)
        np.maximum(point.curvatures, share / np.maximum(errors, huber.width), out=point.curvatures)

    def _evaluate(self, theta: np.ndarray) -> _Point:
        design, by_output = self.design, theta.reshape(self.problem.outputs, -1)
        self._passes += 1
        if self._on_few and 4 * np.count_nonzero(theta) < len(theta):
            used = np.flatnonzero(by_output.any(axis=0))
            scores = by_output[:, used].dot(design.columns[used])
        else:
            scores = by_output.dot(design.columns)
        values, slopes, curvatures = self.problem.loss.evaluate(design.targets, scores)
        gradient = (slopes * design.weights).dot(design.columns.T).ravel()
        return self._penalised(theta, float(values.ravel().dot(design.weights)), gradient, slopes, curvatures)

    def _penalised(
        self,
        theta: np.ndarray,
        value: float,
        gradient: np.ndarray,
        slopes: np.ndarray,
        curvatures: np.ndarray,
    ) -> _Point:
        ridge, l1 = self.design.l2 * theta, self.design.l1
        objective = value + 0.5 * float(ridge.dot(theta))
        if l1 is not None:
            objective += float(l1.dot(np.abs(theta)))
        return _Point(theta, value, gradient, slopes, curvatures, objective, gradient + ridge)

    def _search(self, point: _Point, step: np.ndarray, length: float) -> _Point | None:
        while self._cuts <= _MOST_CUTS:
            moved = self._evaluate(point.theta - (step if length == 1.0 else length * step))
            if moved.objective <= (1.0 + 1e-13) * point.objective:
                return moved
            length, self._cuts = 1.0 if length > 1.0 else 0.3 * length, self._cuts + 1
        return None

    def _features(self, point: _Point) -> np.ndarray | None:
        """Those in use, and those that the gradient pulls hardest; None if all will serve as well."""
        l1, outputs = self.design.l1, self.problem.outputs
        assert l1 is not None
        pulls = np.abs(point.gradient) / l1
        pulls[(point.theta != 0.0) | (l1 == 0.0)] = math.inf
        pulls = pulls.reshape(outputs, -1).max(axis=0)
        used, wanting = int(np.count_nonzero(pulls == math.inf)), int(np.count_nonzero(pulls > 1.0))
        room = max(_CANDIDATES, min(2 * used, self.problem.live_rows // 8, LARGEST_ORDER - used))
        # Where they outnumber the rows, those that come close are likely to be wanted within the step.
        count = min(used + room, len(pulls) if len(pulls) > self.problem.live_rows else max(wanting, 1))
        if len(l1) <= min(1.5 * count * outputs, LARGEST_ORDER, self.problem.live_rows):
            return None
        return np.sort(pulls.argpartition(-count)[-count:])

    def _aim(self, point: _Point, features: np.ndarray | None) -> np.ndarray | None:
        """What to take from θ."""
        design, places = self.design, None
        if features is not None:
            places = (features + len(design.columns) * np.arange(self.problem.outputs)[:, None]).ravel()
        held = self._hessian and self._hessian.places
        if held is not None and (
            places is None or (held.take(held.searchsorted(places), mode="clip") != places).any()
        ):
            self._hessian = self._system = None
        if self._system is None and not self._prepare(point, features, places):
            return None
        assert self._system is not None and self._hessian is not None
        if design.l1 is None:
            return lapack.dpotrs(self._system, point.gradient, lower=True)[0]
        rank = min(int(np.count_nonzero(point.curvatures)), self.problem.live_rows * self.problem.outputs)
        if (places := self._hessian.places) is None:
            return lasso_step(self._system, point.gradient, point.theta, design.l1, rank)
        part = lasso_step(self._system, point.gradient[places], point.theta[places], design.l1[places], rank)
        if part is None:
            return None
        step = np.zeros(len(point.theta))
        step[places] = part
        return step

    def _prepare(self, point: _Point, features: np.ndarray | None, places: np.ndarray | None) -> bool:
        """False if the system needs a factor and has none."""
        design = self.design
        hessian = self._hessian or _Hessian(self._hessian_on(features, point), point.curvatures, places)
        l2 = design.l2 if hessian.places is None else design.l2[hessian.places]
        self._hessian, self._system = hessian, (system := self._with_ridge(hessian.of_data.copy(), l2))
        if design.l1 is not None and not self._is_single(len(system)):
            return True
        factor, failed = lapack.dpotrf(system.T, lower=True, clean=False)
        if self._single and (failed or not (factor.diagonal() ** 2 > _LEAST_PIVOT * system.diagonal()).all()):
            self._single, self._hessian = False, None
            return self._prepare(point, features, places)
        self._system = factor if design.l1 is None else system
        return not failed

    def _is_single(self, width: int) -> bool:
        return self._single and width * width * self.problem.matrix.n_rows > _DEAR_HESSIAN

    def _hessian_on(self, features: np.ndarray | None, point: _Point) -> np.ndarray:
        design, problem = self.design, self.problem
        columns = design.columns if features is None else design.columns[features]
        outputs, width = problem.outputs, len(columns)
        if self._is_single(width):
            block = design.block if features is None else SmallBlock(design.block.rows, columns.T, ones=False)
            scales = problem.scales if features is None else problem.scales[features]
            hessian = block.gram(point.curvatures[0] * design.weights, scales)
        elif outputs == 1 and columns.size * width > _DEAR_HESSIAN:
            scaled = columns * np.sqrt(point.curvatures * design.weights)
            hessian = scaled.dot(scaled.T)
        elif outputs == 1:
            hessian = (columns * (point.curvatures * design.weights)).dot(columns.T)
        else:
            left, right = problem.loss.coupling(design.targets, point.slopes, point.curvatures)  # type: ignore[attr-defined]
            spread = ((left * np.sqrt(design.weights))[:, None] * columns).reshape(outputs * width, -1)
            if left is right:
                hessian = -spread.dot(spread.T)
            else:
                others = (right * np.sqrt(design.weights))[:, None] * columns
                links = spread.dot(others.reshape(outputs * width, -1).T)
                hessian = -0.5 * (links + links.T)
            # Each diagonal block is minus the sum of the others in its row, as in `coupled_gram`.
            blocks = hessian.reshape(outputs, width, outputs, width)
            own = np.einsum("kikj->kij", blocks)
            own[:] = 0.0
            own -= blocks.sum(axis=2)
            # Steps never move all intercepts together, so any curvature there will serve.
            if problem.matrix.intercept:
                hessian[width - 1 :: width, width - 1 :: width] += hessian[-1, -1]
        return hessian

    def _with_ridge(self, hessian: np.ndarray, l2: np.ndarray) -> np.ndarray:
        diagonal = hessian.ravel()[:: len(hessian) + 1]
        diagonal += l2 if self.design.l1 is None else l2 + _DAMPING * diagonal
        return hessian

    def _conclude(self, point: _Point, step: np.ndarray) -> Solution | None:
        design, shape = self.design, (self.problem.outputs, -1)
        found: Solution | None = Solution(point.theta, point.objective, point.objective)
        if design.effort.proof:
            found = design.proven(point.theta.reshape(shape), point.objective, point.data_term, point.slopes)
        if found is not None:
            found.theta = (point.theta - step).reshape(shape)
            found.progress = _Progress(self.problem, point, self._hessian)
            design.effort.spend(self.problem, max(self._passes, 1))
        return found
