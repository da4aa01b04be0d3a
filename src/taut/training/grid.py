"""Which alphas to try, and when enough have been."""

import math
from typing import NamedTuple

import numpy as np

from taut.objective.losses import term_of
from taut.objective.problem import Point, Problem
from taut.training.task import Task

MOST_ALPHAS = 60
_ROUNDING = 1e-10


class Grid(NamedTuple):
    """Alphas that fall from one that leaves almost no model. Below `floor` all columns are in play.

    Above `gate` a strong column may yet enter, so no rise in the scores is final. Scores are `errors` if
    a model can bring them close to perfect, and the last of the way still matters.
    """

    top: float
    ratio: float
    floor: float
    gate: float = math.inf
    errors: bool = False
    l1: bool = False

    @classmethod
    def for_task(cls, task: Task) -> "Grid":
        l1_weights, l2_weights = (weights[: task.matrix.n_columns] for weights in task.penalty_weights)
        means, variances = task.moments
        variances = variances if task.matrix.intercept else variances + means**2
        counted = (variances > 0.0) & (l2_weights > 0.0)
        problem = task.parts()[0](1.0)
        origin = problem.evaluate(problem.zeros())
        if not counted.any() or not 0.0 < origin.objective < math.inf:
            return cls(1.0 / task.total_weight, 10.0, math.inf)
        # The curvature of a parabola with the loss's height and slope, which a kinked loss has too.
        reach = origin.force / (2.0 * origin.objective) * variances[counted] / l2_weights[counted]
        top, floor = 10.0 * reach.max(), 0.1 * max(reach.min(), 1e-24 * reach.max())
        if share := task.settings.l1_ratio:
            gradient = _gradient_without_features(task, problem, origin)
            slopes = gradient[:, : len(means)] - task.matrix.intercept * gradient[:, -1:] * means
            pulls = np.abs(slopes).max(axis=0)[counted] / l1_weights[counted]
            spreads = np.sqrt(origin.force * variances[counted]) / l1_weights[counted]
            rest = max(1.0 - share, 1e-200)
            strongest = pulls.max() if pulls.max() > _ROUNDING * spreads.max() else spreads.max()
            top = min(strongest / share, top / rest)
            floor = min(0.01 * spreads.min() / share, floor / rest)
        ratio = max(10 ** (0.15 if share else 0.5), (top / floor) ** (1 / 30))
        # Fits down there would be slow on wide data, and under L2 the small sparse columns are only rare.
        waits = problem.live_rows > len(means) and (share or not task.matrix.sparse)
        gate = 10.0 * floor if waits else math.inf
        return cls(float(top), ratio, float(floor), float(gate), task.classes is None, bool(share))

    def alphas(self, first: int, stop: int) -> list[float]:
        return [float(self.top / self.ratio**step) for step in range(first, min(stop, MOST_ALPHAS))]

    def is_past_the_best(self, means: np.ndarray) -> bool:
        """Whether the scores have risen steadily from their best, or have levelled off."""
        if len(means) < 3 or len(means) >= MOST_ALPHAS:
            return len(means) >= MOST_ALPHAS
        best, scale, recent = int(np.argmin(means)), float(np.ptp(means)), means[-3:]
        alpha, beyond = self.top / self.ratio ** (len(means) - 1), len(means) - 1 - best
        steady = beyond >= 2 + self.l1 and recent[0] <= recent[1] <= recent[2]
        if steady and recent[2] - means[best] > 0.01 * scale and alpha <= (self.gate if best else self.floor):
            return True
        if self.errors:  # A perfect error is 0, and a perfect R² is scored as −1.
            scale = min(scale, max(means[best] + (means[best] < 0.0), _ROUNDING * scale))
        # Above the floor a level stretch may yet fall again. A hinge's model may stay empty far below it.
        empty = self.l1 and not scale
        return float(np.ptp(recent)) <= 1e-3 * scale and alpha <= self.floor * (1e-3 if empty else 1.0)


def _gradient_without_features(task: Task, problem: Problem, origin: Point) -> np.ndarray:
    """A robust loss tells targets apart only from their midst, so the intercept must be near its best."""
    term = term_of(problem.loss)
    if task.classes is not None or problem.quadratic or term is None or not task.matrix.intercept:
        return origin.gradient
    sample, theta = task.sample, problem.zeros()
    level = term.low / (term.low - term.high)
    theta[:, -1] = np.quantile(sample.targets[0], level, weights=sample.weights, method="inverted_cdf")
    return problem.evaluate(theta).gradient
