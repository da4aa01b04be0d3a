"""The methods that only compare values of the objective, and so can minimise any loss."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from taut.errors import UsageError
from taut.objective.custom import ZeroOne
from taut.objective.problem import Problem
from taut.solvers.span import span_of
from taut.solvers.textbook.method import Iterate, Method, Start, is_between

MOST_COEFFICIENTS = 1000
_COLDEST, _ACCEPTED = 1e-8, 0.3
_ROUND, _ROOM = 10, 9.0


class _Space:
    """Moves from the start. A unit in any direction changes the scores by as much as they are off."""

    def __init__(self, problem: Problem, start: Start) -> None:
        theta = self._origin = start.point.theta
        if theta.size > MOST_COEFFICIENTS:
            raise UsageError(
                f"A search without gradients takes up to {MOST_COEFFICIENTS:,} coefficients, and this "
                f"model has {theta.size:,}. Use fewer features, or another solver."
            )
        reach = 1.0
        if problem.targets.dtype.kind == "f":
            squares = ((problem.targets - problem.matrix.scores(theta)) ** 2).mean(axis=0)
            reach = math.sqrt(np.average(squares, weights=problem.weights)) or 1.0
        height = abs(start.point.objective) or 1.0
        self._problem = problem
        self._axes = math.sqrt(height) * span_of(problem, height / reach**2).basis.T
        self.size = problem.outputs * len(self._axes)
        self.passes = 0
        # Mistakes are the same at any scale. Adrift at a large one, no move would turn the boundary.
        self.counts = isinstance(problem.loss, ZeroOne)
        self._room = _ROOM * self.size if self.counts else math.inf

    def theta(self, move: np.ndarray) -> np.ndarray:
        return self._origin + move.reshape(len(self._origin), len(self._axes)) @ self._axes

    def objective(self, move: np.ndarray) -> float:
        if move @ move > self._room:
            return math.inf
        self.passes += 1
        value = self._problem.evaluate(self.theta(move)).objective
        return math.inf if math.isnan(value) else value


@dataclass(frozen=True)
class Annealing(Method):
    """Simulated annealing, which returns the best point that it met. `Method` describes the other options.

    A step proposes a random move, and takes it with probability exp(−rise/T). SciPy's `dual_annealing` is of
    no use here: it needs bounds on the coefficients, and owes its precision to a gradient search.

    Args:
        steps: the number of proposals.
        temperature: the first T, as a share of the objective. It falls geometrically.
    """

    steps: int = 10_000
    temperature: float = 1.0
    check_every: int | None = field(default=100, kw_only=True)

    derivatives = 0
    length = "steps"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("temperature", is_between(self.temperature, 0.0), "a positive number")

    def steps_from(self, problem: Problem, start: Start) -> Iterator[Iterate]:
        space, rng = _Space(problem, start), start.rng
        here, height, stride = np.zeros(space.size), start.point.objective, 0.3
        best, lowest = start.point.theta, height
        coldest = 1.0 / problem.live_rows if space.counts else _COLDEST  # One mistake is the least rise.
        warmth = self.temperature / max(space.size, 1) * np.geomspace(1.0, coldest, self.steps)
        for step, share in enumerate(warmth.tolist(), 1):
            # Heavy tails: now and then a leap, out of a local minimum.
            there = here + stride * rng.standard_cauchy() * rng.standard_normal(space.size)
            value = space.objective(there)
            if accepted := value - height <= share * abs(lowest) * rng.exponential():
                here, height = there, value
            if value < lowest:
                best, lowest = space.theta(there), value
            stride = min(stride * math.exp(0.1 * (accepted - _ACCEPTED)), 1.0)
            yield Iterate(step, space.passes, best, lowest)


@dataclass(frozen=True)
class Genetic(Method):
    """SciPy's differential evolution, without its polish. `Method` describes the other options.

    Args:
        generations: the most that are bred. It stops sooner if all members come to have one objective.
        population: the number of members. The default is 20, and 4 more for each coefficient.
    """

    generations: int = 300
    population: int | None = None

    derivatives = 0
    length = "generations"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population is not None:
            self._require_count("population", least=5)

    def steps_from(self, problem: Problem, start: Start) -> Iterator[Iterate]:
        from scipy.optimize import OptimizeResult, differential_evolution

        space = _Space(problem, start)
        members = start.rng.normal(size=(self.population or 20 + 4 * space.size, space.size))
        members[0] = 0.0
        bred: list[Iterate] = []

        def note(intermediate_result: OptimizeResult) -> None:
            theta, value = space.theta(intermediate_result.x), float(intermediate_result.fun)
            bred.append(Iterate(len(bred) + 1, space.passes, theta, value))

        if not space.size:
            yield Iterate(1, 0.0, start.point.theta, start.point.objective)
        # SciPy wants bounds, and coefficients have none: each short round gets a box around the population.
        while space.size and (done := len(bred)) < self.generations:
            room = 100.0 * np.ptp(members, axis=0) + 1e-9 * (1.0 + np.abs(members[0]))
            result = differential_evolution(
                space.objective,
                np.column_stack([members[0] - room, members[0] + room]),
                maxiter=min(_ROUND, self.generations - done),
                strategy="currenttobest1bin",  # Less greedy than the default, among local minima.
                init=members,
                tol=1e-13,
                polish=False,
                callback=note,
                rng=start.rng,
            )
            members = result.population
            yield from bred[done:]
            if result.success:
                return
