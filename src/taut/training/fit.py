"""A task at one alpha: solve its problems, and put the answers in the user's units."""

import math
from dataclasses import dataclass, replace

import numpy as np

from taut.errors import DataError
from taut.model import Model
from taut.objective.bounds import allowing_for_rounding
from taut.objective.certificate import Certificate
from taut.objective.kinks import is_hard, measure
from taut.solvers.ball import solve_within_ball
from taut.solvers.choose import solve
from taut.solvers.effort import Effort, NoMinimiser, NotFinite, Solution
from taut.training.task import Task
from taut.training.units import tiny_columns

# Below this a gap is rounding, so this is what tol=0 asks for.
LEAST_TOL = 1e-11


@dataclass
class Fit:
    task: Task
    alpha: float | None
    solutions: list[Solution]
    efforts: list[Effort]

    @property
    def passes(self) -> int:
        return math.ceil(max(effort.passes for effort in self.efforts))

    def model(self) -> Model:
        task, matrix, settings = self.task, self.task.matrix, self.task.settings
        solutions = self.solutions
        theta = np.concatenate([solution.theta for solution in solutions])
        coef = np.ascontiguousarray(theta[:, : matrix.n_columns])
        intercept = theta[:, -1].copy() if matrix.intercept else np.zeros(len(theta))
        is_joint = task.classes is not None and len(theta) > 1 and task.multiclass == "joint"
        if matrix.shifted or task.centres is not None:
            moved = (0.0 if task.centres is None else task.centres) - coef @ matrix.shift.astype(
                np.longdouble
            )
            if is_joint:
                moved = moved - (theta[:, -1] + moved).sum() / len(theta)
            intercept = (theta[:, -1] + moved).astype(np.float64)
            solutions = self._as_rounded((intercept - moved).astype(np.float64))
        elif is_joint:
            intercept -= intercept.sum() / len(theta)
        total = Solution(
            theta, sum(part.objective for part in solutions), sum(part.lower for part in solutions)
        )
        certificate = Certificate(total.objective, total.gap, total.gap <= max(settings.tol, LEAST_TOL))
        unpenalised = settings.loss == "hard_margin"
        alpha = 0.0 if unpenalised else 1.0 / task.total_weight if self.alpha is None else self.alpha
        return Model(
            coef=coef,
            intercept=intercept,
            loss=settings.loss,
            alpha=float(alpha),
            certificate=certificate,
            classes=task.classes,
            multiclass=task.multiclass,
        )

    def _as_rounded(self, intercepts: np.ndarray) -> list[Solution]:
        """Far from zero the user's intercept has fewer digits than ours, and the objective must be theirs."""
        solutions, outputs = [], len(self.solutions[0].theta)
        for index, solution in enumerate(self.solutions):
            own, objective = intercepts[index * outputs : (index + 1) * outputs], solution.objective
            change = np.abs(own - solution.theta[:, -1]).max()
            if solution.gap and change > 1e-11 * min(objective, math.sqrt(objective)):
                problem = self.task.parts()[index](self.alpha)
                theta = np.column_stack([solution.theta[:, :-1], own])
                point = measure(problem, theta) if is_hard(problem) else problem.evaluate(theta)
                lower = max(solution.lower, allowing_for_rounding(problem, point, solution.lower))
                solution = replace(solution, objective=point.objective, lower=lower)
            solutions.append(solution)
        return solutions


def fit(
    task: Task, alpha: float | None, tol: float, starts: list[Solution] | None = None, proof: bool = True
) -> Fit:
    parts, settings = task.parts(), task.settings
    tol = max(tol / task.inflation, min(tol, 1e-12))
    efforts = [Effort(task.matrix.entries, settings.max_passes, proof=proof) for _ in parts]

    def solve_part(index: int) -> Solution:
        problem = parts[index](alpha)
        efforts[index].entries = problem.matrix.entries
        return solve(problem, starts and replace(starts[index], objective=math.inf), tol, efforts[index])  # type: ignore[arg-type]

    try:
        if settings.max_norm is None:
            solutions = task.each(solve_part, range(len(parts)))
        else:
            builders = [lambda part=part: part(alpha) for part in parts]
            solutions = solve_within_ball(builders, settings.max_norm, tol, efforts, starts)
    except NotFinite:
        task.refuse_values()
    except NoMinimiser:
        raise DataError(_no_margin(task) if settings.loss == "hard_margin" else _SEPARABLE) from None
    if proof and any(solution.gap > max(tol, settings.tol, LEAST_TOL) for solution in solutions):
        task.check_values()  # One too large to square may be the cause, though no pass overflowed.
    return Fit(task, alpha, solutions, efforts)


def _no_margin(task: Task) -> str:
    rows = task.sample
    tiny = tiny_columns(rows.X, np.arange(task.matrix.n_columns), rows.weights)[0]
    if not len(tiny):
        return _NOT_SEPARABLE
    return (
        f"No hard margin was found, but column {tiny[0]} is so small that a margin along it may be beyond "
        "floating point. Rescale it or set standardize=True; or use loss='hinge'."
    )


_NOT_SEPARABLE = (
    "The classes are not linearly separable, so no model has a hard margin. "
    "Use loss='hinge', which lets rows break the margin at a cost."
)
_SEPARABLE = (
    "The classes are linearly separable by unpenalised features, so the logistic loss has no minimiser: "
    "the coefficients would grow without limit. Give them a penalty (alpha above 0), or set max_norm."
)
