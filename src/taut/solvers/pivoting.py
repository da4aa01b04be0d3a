"""A piecewise loss under an L2 penalty, on few rows: guess which multipliers are at a bound, and solve.

Every wrong guess is then changed at once. With no line search this may cycle, but as a rule it ends after a
dozen turns, whose systems together cost what two of the interior point method's do.
"""

import math
from typing import NamedTuple

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.kinks import is_hard, piece
from taut.objective.losses import term_of
from taut.objective.problem import Problem
from taut.solvers.effort import ROUGH_GAP, Effort, Solution
from taut.solvers.factor import Factor
from taut.solvers.metrics import LARGEST_HESSIAN
from taut.solvers.rounding import judged

# Dependent rows would let their multipliers leap. So each is tied to its last settled value, at first by a
# share of its row's own product.
_TIE, _SLIGHT_TIE, _LOOSENING = 3e-2, 2e-4, 0.1
_SINGLE_GIVE = 1e-3  # A share of its diagonal that, added to a system, makes float32 enough.
_FEW = 0.03  # The share of the guesses that may change in a settled turn.
_PATIENCE, _MOST_TURNS = 6, 60


class _Progress(NamedTuple):
    problem: Problem
    products: np.ndarray
    sides: np.ndarray
    forces: np.ndarray


def suits_pivoting(problem: Problem) -> bool:
    term = term_of(problem.loss)
    if term is None or problem.quadratic or problem.outputs > 1 or problem.has_free_features:
        return False
    # With more rows it tends to cycle, soonest where the multipliers have two bounds to jump between.
    most = (1.8 if term.low == 0.0 else 1.25 if term.width else 1.0) * problem.matrix.width
    plain = problem.l1 is None and problem.tilt is None and not problem.scattered
    return plain and problem.live_rows <= min(most, math.isqrt(LARGEST_HESSIAN))


def solve_by_pivoting(
    problem: Problem, start: Solution | None, tol: float, effort: Effort
) -> Solution | None:
    """None if it did not reach `tol`. No row has weight zero."""
    matrix, earlier = problem.matrix, start and start.progress
    leeway = 1.0 / problem.l2[: matrix.n_columns]
    if (
        isinstance(earlier, _Progress)
        and problem.has_rows_of(earlier.problem)
        and problem.has_penalty_like(earlier.problem)
    ):
        products = earlier.products * float(earlier.problem.l2[0] / problem.l2[0])
        guess = _Guess(problem, products, earlier.sides, earlier.forces)
    else:
        effort.spend(problem)
        single = matrix.compiled and not matrix.sparse and 2 * matrix.n_rows < matrix.width
        guess = _Guess(problem, matrix.row_products(leeway, single), *np.zeros((2, matrix.n_rows)))
    tol = tol if effort.proof else max(tol, ROUGH_GAP)
    fewest, waited, gap, excess = math.inf, 0, math.inf, math.inf
    for _ in range(_MOST_TURNS):
        stop_if_cancelled()
        changes, before = guess.turn(), excess
        fewest, waited = (changes, 0) if changes < 0.8 * fewest else (fewest, waited + 1)
        if effort.exhausted or not math.isfinite(excess := guess.excess()):
            return None
        stalled = 0.7 * before < excess < 0.01 and not guess.can_loosen
        if not changes and (excess < 0.3 * tol or stalled):
            theta = problem.zeros()
            theta[0, : len(leeway)] = -leeway * matrix.pull(guess.forces[None])[0, : len(leeway)]
            theta[0, len(leeway) :] = guess.intercept
            found = judged(problem, Solution(theta, math.inf, 0.0, guess.multipliers()[None]), effort)[0]
            if found.gap <= tol:
                found.progress = _Progress(problem, guess.products, guess.sides, guess.forces)
                return found
            if not found.gap < 0.1 * gap:
                return None
            gap, guess.scores = found.gap, matrix.scores(theta)[0]  # Rids them of the products' rounding.
        if guess.settled and guess.can_loosen:  # It is about to face a harder problem.
            fewest, waited = math.inf, 0
        elif waited > _PATIENCE:
            return None
    return None


class _Guess:
    """A force is a multiplier times its row's weight. A side is ±1 where that is at a bound, and else 0."""

    def __init__(self, problem: Problem, products: np.ndarray, sides: np.ndarray, forces: np.ndarray) -> None:
        self.problem, self.products, self.sides, self.forces = problem, products, sides, forces
        term, self._targets = piece(problem), problem.targets[0].astype(np.float64)
        self._weights = problem.row_weights(problem.matrix.block(slice(0, len(sides))))
        ends = term.from_terms(self._targets, np.outer([term.low, term.high], self._weights))
        self._low, self._high = ends.min(axis=0), ends.max(axis=0)
        self._give, self._anchor = term.width / self._weights, forces
        aspect = len(sides) / problem.matrix.width
        if term.width:
            self.tie = _SLIGHT_TIE if aspect > 1.0 and term.low < 0.0 else 0.0
        else:
            self.tie = _TIE if aspect > 0.5 else _SLIGHT_TIE
        self.scores, self.intercept = self._moves(forces), 0.0
        self._factor: Factor | None = None
        self.settled = False

    @property
    def can_loosen(self) -> bool:
        """Whether a looser tie would still outweigh the products' rounding."""
        return bool(self.tie > 200.0 * np.finfo(self.products.dtype).eps)

    def _moves(self, change: np.ndarray) -> np.ndarray:
        size = np.abs(change).max() or 1.0  # Brings the numbers within float32's range.
        return -size * self.products.dot((change / size).astype(self.products.dtype)).astype(np.float64)

    def _strain(self, scores: np.ndarray, forces: np.ndarray) -> np.ndarray:
        """Zero at a row's optimum, unless a bound holds its force."""
        tied = self.tie * self.products.diagonal() * (forces - self._anchor)
        return scores - self._targets - self._give * forces - tied

    def turn(self) -> int:
        """Solve for these sides, correct them, and count the corrections."""
        sides, inside = self.sides, np.flatnonzero(self.sides == 0.0)
        if self._factor is None:
            part = (
                self.products if len(inside) == len(sides) else self.products.take(inside, 0).take(inside, 1)
            )
            added = self._give[inside] + self.tie * part.diagonal()
            single = part.dtype == np.float32 or bool((added > _SINGLE_GIVE * part.diagonal()).all())
            self._factor = Factor.of(part, 0.0, added, 1e-13, single)
        change = (
            np.where(sides > 0.0, self._high, np.where(sides < 0.0, self._low, self.forces)) - self.forces
        )
        strain = self._strain(self.scores + self._moves(change), self.forces)
        change[inside] = self._factor.solve(strain[None, inside])[0]
        shift = 0.0
        if self.problem.matrix.intercept:  # It moves until the forces balance.
            response = self._factor.solve(np.ones((1, len(inside))))[0]
            shift = -(self.forces + change).sum() / response.sum()
            change[inside] += shift * response
        self.forces, self.intercept = self.forces + change, self.intercept + shift
        self.scores = self.scores + self._moves(change) + shift
        strain = self._strain(self.scores, self.forces)
        beyond = 1.0 * (self.forces > self._high) - (self.forces < self._low)
        self.sides = np.where(sides == 0.0, beyond, sides * (sides * strain >= 0.0))
        if self.problem.matrix.intercept and self.sides.all():
            self.sides[np.abs(strain).argmin()] = 0.0
        changes = int(np.count_nonzero(self.sides != sides))
        settled = changes <= _FEW * len(sides)
        if settled and self.tie:
            self._anchor = np.clip(self.forces, self._low, self._high)
        if loosens := settled and self.settled and self.can_loosen:  # Moving the anchor upset little.
            self.tie *= _LOOSENING
        self.settled, self._factor = settled, None if changes or loosens else self._factor
        return changes

    def multipliers(self) -> np.ndarray:
        return np.clip(self.forces, self._low, self._high) / self._weights

    def excess(self) -> float:
        """The gap as the products have it, if no force is beyond its bounds."""
        loss, y, u = self.problem.loss, self._targets, self.multipliers()
        if is_hard(self.problem):  # θ will be scaled until no margin is short, and that counts twice.
            return 4.0 * float(np.abs((1.0 - y * self.scores)[self.sides == 0.0]).max(initial=0.0))
        values = loss.evaluate(y, self.scores)[0]
        objective = values @ self._weights - 0.5 * self.forces @ (self.scores - self.intercept)
        return float((values + loss.conjugate(y, u) - u * self.scores) @ self._weights / objective)
