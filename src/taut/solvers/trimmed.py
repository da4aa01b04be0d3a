"""Solving a problem without the rows and columns that add nothing to it."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taut.objective.problem import Problem
from taut.solvers.effort import Solution, Solve


def can_merge_columns(problem: Problem) -> bool:
    """Under one L2 weight, a turn of the columns changes nothing."""
    matrix, l2 = problem.matrix, problem.l2
    return matrix.sparse and (l2[: matrix.n_columns] == l2[0]).all() and matrix.condensed is not None


def with_merged_columns(problem: Problem, start: Solution | None, solve: Solve) -> Solution:
    columns, matrix, basis = problem.matrix.condensed  # type: ignore[misc]

    def turned(solution: Solution, by: Any) -> Solution:
        features, intercept = np.hsplit(solution.theta, [by.shape[1]])
        # On a path, the other alphas may have a penalty that this one lacks, and so other columns.
        metric = solution.metric if problem.l2[0] else None
        theta = (by @ features.T).T.reshape(len(features), -1)
        theta = np.hstack([theta, intercept]) if intercept.size else np.ascontiguousarray(theta)
        return _with_same_scores(solution, theta=theta, metric=metric)

    narrow = problem.take_columns(columns, matrix)[0]
    return turned(solve(narrow, start and turned(start, basis.T)), basis)


def without_empty_columns(problem: Problem, start: Solution | None, solve: Solve) -> Solution:
    narrow, columns = problem.take_columns(*problem.matrix.occupied)  # type: ignore[misc]
    found = solve(narrow, start and replace(start, theta=start.theta[:, columns]))
    theta = problem.zeros()
    theta[:, columns] = found.theta
    return _with_same_scores(found, theta=theta)


def _with_same_scores(solution: Solution, **changes: Any) -> Solution:
    changed = replace(solution, **changes)
    changed.errors = solution.errors
    return changed


class Remaining(NamedTuple):
    """A problem, the same without its rows of weight zero, and the last solution of that."""

    whole: Problem
    part: Problem
    solution: Solution


def without_removed_rows(problem: Problem, start: Solution | None, solve: Solve) -> Solution:
    rows, earlier = np.flatnonzero(problem.weights), start and start.progress  # type: ignore[arg-type]
    if isinstance(earlier, Remaining) and problem.has_rows_of(earlier.whole):
        part, start = replace(earlier.part, l2=problem.l2), replace(earlier.solution, objective=math.inf)
    else:
        part, start = problem.take(rows), None
    solution = solve(part, start)
    solution = replace(solution, progress=Remaining(problem, part, solution))
    if solution.multipliers is not None:
        multipliers = np.zeros((problem.outputs, problem.matrix.n_rows))
        multipliers[:, rows] = solution.multipliers
        solution.multipliers = multipliers
    return solution
