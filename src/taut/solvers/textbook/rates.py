"""How far a first-order method steps: along each coefficient, and as time goes on."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from taut.errors import UsageError
from taut.objective.custom import OwnLoss
from taut.objective.losses import Logistic, Softmax, term_of
from taut.objective.problem import Point, Problem
from taut.solvers.textbook.method import Method, Moments, Start, is_between

# The rate's multiple, from the steps already taken and the steps in all.
SCHEDULES: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "constant": lambda taken, total: np.ones(len(taken)),
    "sqrt": lambda taken, total: (1.0 + taken) ** -0.5,
    "inverse": lambda taken, total: 1.0 / (1.0 + taken),
    "linear": lambda taken, total: 1.0 - taken / total,
    "cosine": lambda taken, total: np.cos(0.5 * math.pi / total * taken) ** 2,
}
_SAMPLE_ROWS, _POWER_STEPS = 256, 6


class Frame(NamedTuple):
    """Coordinates in which columns are moved by `centres`, and each has its own share of the rate."""

    centres: np.ndarray
    shares: np.ndarray

    @classmethod
    def of_user(cls, problem: Problem) -> "Frame":
        """The user's own coefficients: the matrix's shift is undone."""
        centres = np.zeros(problem.matrix.width)
        centres[: problem.matrix.n_columns] = -problem.matrix.shift
        return cls(centres, np.ones(len(centres)))

    @classmethod
    def standard(
        cls, problem: Problem, moments: Moments, bend: float, most_centred: float = math.inf
    ) -> "Frame":
        """As if the columns were standardised, for a loss of curvature `bend`.

        If not all may be centred, those are that gain most by it.
        """
        matrix, (means, variances) = problem.matrix, moments()
        centres, squares = np.zeros(matrix.width), np.ones(matrix.width)
        if matrix.intercept and most_centred >= len(means):
            centres[:-1] = means
        elif matrix.intercept and most_centred:
            gains = means**2 / (bend * variances + problem.l2[:-1] + 1e-300)
            chosen = np.argpartition(-gains, count := int(most_centred))[:count]
            centres[chosen] = means[chosen]
        squares[: len(means)] = variances + (means - centres[: len(means)]) ** 2
        curvatures = bend * squares + problem.l2
        return cls(centres, np.where(curvatures > 0.0, 1.0 / curvatures, 0.0))

    def slope(self, gradient: np.ndarray) -> np.ndarray:
        return gradient - self.centres * gradient[:, -1:]

    def stepped(self, theta: np.ndarray, slope: np.ndarray, rate: float, l1: np.ndarray | None) -> np.ndarray:
        """A step down the slope, and then the proximal step of the L1 penalty."""
        rates = rate * self.shares
        moved = theta - rates * slope
        if l1 is not None:
            moved -= np.clip(moved, -rates * l1, rates * l1)
        moved[:, -1] -= (moved - theta) @ self.centres
        return moved

    def stable_rate(self, problem: Problem, bend: float, batch_size: float = math.inf) -> float:
        """One over the curvature that a batch meets: the steepest direction's, and a share of the rest."""
        rng = np.random.default_rng(0)
        live = problem.matrix.n_rows if problem.weights is None else np.flatnonzero(problem.weights)
        rows = np.sort(rng.choice(live, min(_SAMPLE_ROWS, problem.live_rows), replace=False))
        sample = problem.matrix.take(rows)
        scores, steepest = rng.normal(size=(1, len(rows))), 0.0
        for _ in range(_POWER_STEPS):
            slope = self.slope(sample.pull(scores / (np.linalg.norm(scores) or 1.0)))
            scores = sample.scores(self.stepped(0.0 * slope, slope, -1.0, None))
            steepest = float(np.linalg.norm(scores)) / len(rows)
        means = sample.pull(np.ones((1, len(rows))))[0] / len(rows)
        total = float((sample.scales**2 + self.centres * (self.centres - 2.0 * means)) @ self.shares)
        return 1.0 / (bend * (steepest + total / batch_size) + float((problem.l2 * self.shares).max()) or 1.0)


def depth(problem: Problem, point: Point) -> float:
    """How far the objective might fall.

    A user's loss may have any constant added, so its depth is judged from how soon its slope halves.
    """
    if not isinstance(problem.loss, OwnLoss):
        return point.objective
    y, scores = problem.targets, problem.matrix.scores(point.theta)
    slopes, low, high = problem.loss.call("derivative", y, scores), -64.0, 64.0
    while high - low > 1.0:
        middle = 0.5 * (low + high)
        later = problem.loss.call("derivative", y, scores - 2.0**middle * slopes)
        low, high = (
            (middle, high) if np.vdot(later, slopes) > 0.5 * np.vdot(slopes, slopes) else (low, middle)
        )
    return point.force * 2.0**low


def typical_bend(problem: Problem, force: float, fall: float) -> float:
    """The curvature of a parabola with the loss's slope and `depth`, which a kinked loss has too."""
    if problem.quadratic:
        return 1.0
    bend = force / (2.0 * fall) if fall else 0.0
    return bend if 0.0 < bend < math.inf else 1.0


def is_smooth(problem: Problem) -> bool:
    """Whether the loss is known to have no kink."""
    term = term_of(problem.loss)
    return isinstance(problem.loss, Logistic | Softmax) if term is None else term.width > 0.0


@dataclass(frozen=True)
class FirstOrder(Method):
    """The options of the methods that follow the gradient.

    Args:
        learning_rate: a number, or "auto" to step as if the columns were standardised, at a rate found here.
        momentum: the share of the last step's direction that is added to the gradient.
        schedule: multiplies the rate. "constant", "sqrt", "inverse", "linear", "cosine", or a function of the
            number of steps taken.
        average: return the mean of the iterates instead of the last.
    """

    learning_rate: float | str = "auto"
    _: KW_ONLY
    momentum: float = 0.0
    schedule: str | Callable[[int], float] | None = None
    average: bool = False

    derivatives = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        rate, schedule = self.learning_rate, self.schedule
        self._require("learning_rate", rate == "auto" or is_between(rate, 0.0), "a positive number or 'auto'")
        self._require(
            "momentum", self.momentum == 0 or is_between(self.momentum, 0.0, 1.0), "from 0 to below 1"
        )
        self._require(
            "schedule",
            callable(schedule) or schedule in (None, *SCHEDULES),
            f"one of {', '.join(SCHEDULES)}, or a function",
        )

    @property
    def has_fixed_rate(self) -> bool:
        return self.learning_rate != "auto"

    def factors(self, taken: np.ndarray, total: float, default: str = "constant") -> np.ndarray:
        if not callable(self.schedule):
            return SCHEDULES[self.schedule or default](taken, total)
        factors = np.array([self.schedule(step) for step in taken.tolist()], dtype=np.float64)
        self._require("schedule", bool((factors >= 0.0).all()), "a function that gives numbers from 0 up")
        return factors

    def divergence(self, problem: Problem, start: Start) -> UsageError:
        """The error for a run that diverged."""
        bend = typical_bend(problem, start.point.force, depth(problem, start.point))
        bend = problem.loss.stiffness * (1 + problem.loss.joint) if is_smooth(problem) else bend
        rate = Frame.of_user(problem).stable_rate(problem, bend, getattr(self, "batch_size", math.inf))
        return UsageError(
            f"{type(self).__name__} diverged: learning_rate={self.learning_rate} is too large for this data. "
            f"Try learning_rate={0.5 * rate * (1.0 - self.momentum):.1g}, or 'auto'."
        )
