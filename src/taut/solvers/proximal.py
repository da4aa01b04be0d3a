"""Proximal Newton for a smooth loss under an L1 penalty, on a working set of features."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taut.matrix.base import suit_singles
from taut.objective.losses import term_of
from taut.objective.problem import Point, Problem
from taut.solvers.coordinates import minimise_on_columns
from taut.solvers.descent import FAST, Stepper
from taut.solvers.effort import Effort
from taut.solvers.hessian import coupled_gram, coupled_gram_on, curvature_at, output_grams
from taut.solvers.lasso import GramLasso
from taut.solvers.metrics import LARGEST_HESSIAN, Plan, pass_cost, plan_metric
from taut.solvers.orthant import Orthant
from taut.solvers.parabolas import entries_in_play

_FIRST_FEATURES = 30
# Steps after which slow progress earns a Hessian in full precision, whatever it costs.
_PATIENCE, _ORTHANT_PATIENCE = 20, 200
_MANY_SWEEPS = 25
_FEW_ENTRIES = 300  # Of θ, for which a Hessian on all of them costs little.
_CACHED = 700  # The order from which sweeps of a Hessian wait for memory.
_UNFELT = 3e-8  # The share of the objective that a sweep must gain, for a model that is only to be scored.


@dataclass
class WorkingHessian:
    """The data term's Hessian on some entries of θ."""

    gram: np.ndarray
    places: np.ndarray  # In θ flattened.
    exact: bool = False
    all_rows: bool = False
    extensible: bool = False  # Whether it is of dense rows, all of them, and the same at every point.
    rounded: bool = False  # Whether its products were in float32.
    single: bool = False  # Whether its factors are in float32, and checked.
    lasso: GramLasso | None = None
    trusted, steers, share, span = True, True, 0.0, None

    def adapted(self, problem: Problem, weight: float = 1.0) -> "WorkingHessian":
        return WorkingHessian(weight * self.gram, self.places)

    def extended(self, problem: Problem, features: np.ndarray) -> "WorkingHessian":
        def products(part: Problem) -> tuple:
            added = part.matrix.take_columns(features).block(slice(0, part.matrix.n_rows))
            return (part.matrix.pull(added.features[:, : len(features)].T * part.row_weights(added)),)

        columns = np.append(self.places, features)
        border = problem.fold(products)[0][:, columns]
        gram = np.block([[self.gram, border[:, : len(self.gram)].T], [border]])
        return replace(self, gram=gram, places=columns, lasso=None)


def _beyond(wanted: np.ndarray, held: np.ndarray, size: int) -> np.ndarray:
    """The places below `size` that are `wanted` and not `held`."""
    absent = np.ones(size, bool)
    absent[held] = False
    return wanted[absent[wanted]]


class ProximalNewton(Stepper):
    step_cost = 50.0  # Where it is slow, each step changes many signs.

    def __init__(self, problem: Problem, point: Point, effort: Effort, rough: bool, metric: Any) -> None:
        super().__init__(problem, point, effort, rough)
        assert problem.l1 is not None
        self.metric, self._l1 = metric, problem.l1
        self._pass_cost = pass_cost(problem)
        rows, matrix = problem.live_rows, problem.matrix
        self._room = max(_FIRST_FEATURES, min(rows // 8, 2000))  # For features to join at a step.
        if not matrix.sparse:  # Sweeping this many costs about a pass, and saves more than one.
            self._room = max(self._room, min(matrix.width // 16, rows // 2))
        self._build = coupled_gram if problem.loss.joint else output_grams
        self._sharpened_at = -1
        self._part: tuple[Problem, np.ndarray] | None = None  # The last copy of some columns.
        self._cut_short = False
        self._single = True  # Until a Hessian has been too ill-conditioned for float32.
        self._damping = 0.0  # Curvature lent to rows on a straight part, as a share of the mean.
        self._orthant: Orthant | None = None
        self._sweeps = 0.0  # What coordinate descent last took, or the orthant's steps so far.
        self._swept = 0.0  # The entries that it then visited.

    def aim(self) -> None:
        previous, metric = self.decrement, self.metric
        features = self._working_features()
        precise = self.steps > (_ORTHANT_PATIENCE if self._orthant else _PATIENCE)
        if metric is not None and self._covers(features):
            self._aim_on_gram()
            current = not self.steps or (
                self.problem.quadratic and metric.all_rows and (metric.exact or not precise)
            )
            slow = not 0.0 <= self.decrement <= FAST * previous and self.steps_left(previous) > 4
            # A rough Hessian can hide a direction, and with it most of the decrement.
            stuck = (
                not metric.exact and self.steps > 2 and self.rate > 0.7 and self.decrement > 0.7 * previous
            )
            if stuck and self.decrement < self.goal * self.point.objective:
                self._aim_afresh(features, True)
            elif not current and (self._cut_short or slow):
                self._aim_afresh(features, precise)
        else:
            self._aim_afresh(features, precise)
        self.record_rate(previous)

    def sharpen(self, budget: float = math.inf) -> bool:
        if self._sharpened_at == self.steps:
            return False
        self._sharpened_at = self.steps
        self._aim_afresh(self._working_features(), budget == math.inf, budget)
        return True

    def _working_features(self) -> np.ndarray:
        """Those in use, and as many again of those that most want to be."""
        n_features = self.problem.matrix.n_columns
        l1 = self._l1[:n_features]
        used = self.point.theta[:, :n_features].any(axis=0) | (l1 == 0.0)
        pulls = np.abs(self.point.gradient[:, :n_features]).max(axis=0) / l1
        wanting = np.flatnonzero((pulls > 1.0) & ~used)
        room = max(self._room, int(np.count_nonzero(used)))
        if len(wanting) > room:
            wanting = wanting[np.argpartition(-pulls[wanting], room)[:room]]
        used[wanting] = True
        return np.flatnonzero(used)

    def _places(self, columns: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return (columns + self.problem.matrix.width * np.arange(self.problem.outputs)[:, None])[chosen]

    def _chosen(self, columns: np.ndarray) -> np.ndarray:
        """The entries of these columns of θ that a Hessian should have: of many classes, few are in use."""
        chosen = np.ones((self.problem.outputs, len(columns)), bool)
        if self.problem.loss.joint and chosen.size > _FEW_ENTRIES:
            likely = entries_in_play(self.problem, self.point, columns, 0.8)
            return likely if 0.0 < likely.mean() < 0.8 else chosen
        return chosen

    def _covers(self, features: np.ndarray) -> bool:
        """Whether the Hessian has what these features need, once any cheap latecomers have joined it."""
        metric, matrix = self.metric, self.problem.matrix
        wanted = self._places(features, entries_in_play(self.problem, self.point, features, 1.0))
        missing = _beyond(wanted, metric.places, self.point.theta.size)
        rebuilding = (len(features) / matrix.width) ** 2 * matrix.gram_cost()
        if len(missing) and metric.extensible and 2 * matrix.pass_cost(len(missing)) < rebuilding:
            self.metric = metric.extended(self.problem, missing)
            return True
        return not len(missing)

    def _aim_afresh(self, features: np.ndarray, precise: bool, budget: float = 0.0) -> None:
        problem, point, matrix = self.problem, self.point, self.problem.matrix
        size = int(np.count_nonzero(self._chosen(features))) + problem.outputs
        early, fits = not precise and self._is_early(size), size <= self._largest_gram(size, precise)
        plan = self._plan(budget, fits and self._needs_all(len(features)))
        # Sweeps of sparse columns are cheaper than a series of rough Hessians.
        served = plan.build is self._build and (plan.keep == 1.0 or not matrix.sparse or matrix.compiled)
        if served and matrix.n_rows > matrix.width and (plan.cost < 1e9 or not precise):
            keep = 1.0 if precise or self._cut_short else plan.keep
            self._take_hessian(problem, np.arange(matrix.width), keep, precise)
        elif fits and not early:
            part, columns = self._part_with(features)
            self._take_hessian(part, columns, 1.0, precise, self._chosen(columns))
        elif problem.scattered or (not (early or matrix.sparse) and matrix.n_rows > 2 * len(features)):
            self.metric, self._orthant = None, self._orthant or Orthant(problem, point)
            self.step_cost, self.light_steps = 1.0, self.light_steps + 1
            self._head_for(self._orthant.target(point))
            self._sweeps += 1.0
        else:
            self.metric = self._orthant = None
            self.step_cost = ProximalNewton.step_cost
            accuracy = min(max(self._accuracy(), 1e-4), 0.03)
            sweeps = min(max(10 + 10 * self.steps, 2 * self._sweeps * matrix.sparse), 1000)
            least = 0.0 if self.effort.proof else _UNFELT * point.objective
            target, self._sweeps, self._swept = minimise_on_columns(
                problem, point, features, accuracy, sweeps, self._damping, least
            )
            self._head_for(target)

    def _needs_all(self, count: int) -> bool:
        """Whether a Hessian on all columns costs less than a copy of so many, or would serve for good."""
        problem, matrix = self.problem, self.problem.matrix
        if matrix.sparse or 3 * count < 2 * matrix.width or self._is_singular(problem):
            return False
        saved = (1.0 - (count / matrix.width) ** 2) * matrix.gram_cost() * problem.outputs**2
        return problem.quadratic or saved < 2.5 * matrix.pass_cost(1)

    def _plan(self, budget: float, needed: bool) -> Plan:
        """For a Hessian on all columns. If one is `needed` anyway, only the first may leave rows out."""
        budget = max(budget, self._pass_cost * (2 + self.steps) + 100_000.0)
        if not needed:
            return plan_metric(self.problem, budget)
        whole, far = plan_metric(self.problem, math.inf), not (self.steps or self.problem.quadratic)
        thinned = plan_metric(self.problem, max(budget, 0.35 * whole.cost))
        return thinned if (far or self.rough) and thinned.build is whole.build else whole

    def _part_with(self, features: np.ndarray) -> tuple[Problem, np.ndarray]:
        problem, matrix = self.problem, self.problem.matrix
        most = 4 * problem.outputs * (len(features) + 1)
        if self._accuracy() < 0.01:  # Room for latecomers, so that this Hessian can be the last.
            close = np.abs(self.point.gradient).max(axis=0) > 0.97 * self._l1
            features = np.union1d(features, np.flatnonzero(close[: matrix.n_columns])[: len(features)])
        if not self._part or len(self._part[1]) > most or len(_beyond(features, self._part[1], matrix.width)):
            self._part = problem.take_columns(features)
        return self._part

    def _take_hessian(
        self, part: Problem, columns: np.ndarray, keep: float, precise: bool, chosen: np.ndarray | None = None
    ) -> None:
        problem, point = self.problem, self.point._replace(theta=self.point.theta[:, columns])
        chosen = np.ones(point.theta.shape, bool) if chosen is None else chosen
        size, places = int(np.count_nonzero(chosen)), self._places(columns, chosen)
        # A small parabola is worth having exactly, since one step then ends at its optimum.
        cheap = problem.quadratic and size <= 500 and part.matrix.gram_cost() < 3.0 * self._pass_cost
        single = self._single and not (
            precise or part.matrix.gram_is_double or cheap or self._is_singular(part)
        )
        if size < chosen.size:
            gram = coupled_gram_on(part, curvature_at(part, point), chosen, single)
        else:
            gram = self._build(part, curvature_at(part, point), keep, single)[0]
        # Some curvature everywhere, for columns whose rows are all on a straight part or out of the sample.
        if not problem.quadratic or keep < 1.0:
            floor = (
                (1e-12 + (keep < 1.0) * 1e-4 + 0.1 * self._damping)
                * (point.bend or problem.loss.stiffness)
                * problem.mass
            )
            gram.reshape(-1)[:: len(gram) + 1] += (floor * part.scales**2 * chosen)[chosen]
        extensible = keep == 1.0 and problem.quadratic and not part.matrix.sparse
        checked = single and keep == 1.0 and problem.outputs == 1
        exact = keep == 1.0 and not single and (problem.quadratic or self._damping < 1e-6)
        self.metric = WorkingHessian(gram, places, exact, keep == 1.0, extensible, single, checked)
        self._aim_on_gram()
        if checked and not self.metric.lasso.tells_apart((self.point.theta + self.direction)[0, columns]):
            self._single = False
            self._take_hessian(part, columns, keep, precise)

    def _is_singular(self, part: Problem) -> bool:
        """Whether the Hessian may be, for want of rows that bend. Rounding could then make it indefinite."""
        term = term_of(part.loss)
        share = 1.0 if term is None else self.point.bend * term.width / part.outputs
        return part.live_rows * share < 1.1 * part.matrix.width

    def _is_early(self, size: int) -> bool:
        """While a few of many dense columns still come and go, sweeping them costs less than a Hessian."""
        matrix = self.problem.matrix
        few = matrix.compiled and not (matrix.sparse or self.problem.scattered) and 3 * size < matrix.width
        warm = not self.steps and self.point.theta.any()
        return few and not warm and self._accuracy() > 0.01 and self._sweeps <= _MANY_SWEEPS

    def _largest_gram(self, size: int, precise: bool) -> int:
        """Columns are cheap to sweep, so a large Hessian pays only once sweeps have become many."""
        problem, matrix = self.problem, self.problem.matrix
        slow = self._sweeps_are_dear(size) if self._orthant is None else self._orthant_crawls(size)
        if not (precise or slow or problem.scattered):
            # Crowded columns are long and often alike, so sweeping them is slow.
            swept = matrix.compiled and matrix.crowded is None
            return (1000 if not matrix.sparse else 0 if swept else 150) // problem.outputs
        if matrix.sparse:
            return 3000 if precise else 2000
        # It is copied to be factorised, so the largest are for an X that dwarfs them, or must serve for good.
        room = matrix.entries // (2 if problem.quadratic else 4)
        if problem.loss.joint:  # Steps on gradients alone may then never end.
            room = LARGEST_HESSIAN if precise else max(2 * room, 4000**2)
        return max(3000, math.isqrt(min(room, LARGEST_HESSIAN)) * (not problem.scattered))

    def _orthant_crawls(self, size: int) -> bool:
        problem = self.problem
        if self._sweeps <= _MANY_SWEEPS / (2 if self._accuracy() > 1e-5 else 1):
            return False
        # Its steps thin the classes' entries out, so they go on until they have cost what a Hessian would.
        rows = problem.live_rows / (problem.outputs if term_of(problem.loss) else 1)
        return problem.outputs == 1 or self._sweeps * self._pass_cost > size**2 * (rows + size) / 130

    def _sweeps_are_dear(self, size: int) -> bool:
        """A sparse column costs far less to sweep than its row of a Hessian, which must be factorised too."""
        factorising = size**2 * (size / 200 + 25)  # Nanoseconds, where an entry's visit takes about two.
        if self.problem.loss.joint and not self.problem.matrix.sparse:  # Each step would take more sweeps.
            return 8 * self._swept > factorising + size**2 * self.problem.live_rows / 130
        outweighed = not self.problem.matrix.sparse or 4 * self._swept > factorising
        return self._sweeps > _MANY_SWEEPS and outweighed

    def _accuracy(self) -> float:
        """How well to solve the model: the better, the nearer the optimum."""
        progress = self.decrement / abs(self.point.objective or 1.0)
        return min(max(progress, 1e-6), 0.03)

    def _aim_on_gram(self) -> None:
        problem, point, metric = self.problem, self.point, self.metric
        places = metric.places
        columns = places % problem.matrix.width
        if metric.lasso is None:
            hessian = metric.gram
            if problem.l2.any():
                hessian = hessian + np.diag(problem.l2[columns])
            # Rounding a joint Hessian would put a slope on moving all classes together.
            halved = metric.rounded and len(hessian) > _CACHED and problem.outputs == 1
            if halved and suit_singles(np.sqrt(hessian.diagonal())):
                hessian = hessian.astype(np.float32)
            intercept = int(columns.argmax()) if problem.matrix.intercept and problem.outputs == 1 else -1
            metric.lasso = GramLasso(hessian, self._l1[columns], intercept, metric.single)
        accuracy = self._accuracy()
        final = (
            problem.quadratic
            and metric.all_rows
            and (accuracy < 0.01 or len(columns) == problem.matrix.width)
        )
        if final and not self.rough:
            accuracy = 1e-12
        elif len(metric.gram) < 200 or not problem.quadratic:  # A large parabola is kept, and solved again.
            accuracy *= accuracy
        theta = point.theta.copy()
        theta.put(places, metric.lasso.minimise(point.gradient.take(places), theta.take(places), accuracy))
        self._head_for(theta)

    def _head_for(self, target: np.ndarray) -> None:
        self.direction = target - self.point.theta
        moved = np.flatnonzero(self.direction.any(axis=0))
        theta, target, l1 = self.point.theta[:, moved], target[:, moved], self._l1[moved]
        # The penalty's slope along the step, taken from signs where possible: a difference would cancel.
        signs = np.sign(theta + target)
        crossings = np.abs(target) - signs * target - (np.abs(theta) - signs * theta)
        slope = self.point.gradient[:, moved] + l1 * signs
        self.decrement = -float(np.vdot(slope, target - theta) + (crossings @ l1).sum())

    def advance(self) -> bool:
        found = self.search()
        if found is not None:
            self.move_to(found[0])
            self._cut_short = found[1] < 0.2
            self._damping = (
                min(4.0 * self._damping + 0.03, 1.0)
                if found[1] < 0.2
                else self._damping * (0.3 if found[1] == 1.0 else 1.0)
            )
        return found is not None

    def charge(self, gradient: np.ndarray) -> float:
        # Where it rivals an L1 weight, it may hide a cheaper column that the others can make room for.
        rivals = (np.abs(gradient) > 1e-7 * self._l1) & (self._l1 > 0.0)
        return float(
            np.vdot(np.abs(gradient), 4.0 * np.abs(self.direction) + rivals * np.abs(self.point.theta))
        )
