"""What a user should be told about a fit."""

import numpy as np

from taut.objective.certificate import Certificate
from taut.objective.problem import Problem
from taut.solvers.hessian import coupled_gram, curvature_at, output_grams
from taut.solvers.systems import LARGEST_ORDER
from taut.training.fit import Fit

# A direction whose curvature has fallen to this share of what it was at zero is on its way to infinity.
_FLATTENED = 1e-9
_LARGEST_ORDER = 3000


def warnings_for(fit: Fit, certificate: Certificate) -> list[str]:
    messages = [] if certificate.converged else [_not_converged(fit, certificate)]
    task = fit.task
    has_free_features = fit.alpha == 0.0 or task.settings.penalty_factor is not None
    if task.settings.loss != "logistic" or task.settings.max_norm is not None or not has_free_features:
        return messages
    pairs = zip(task.parts(), fit.solutions, strict=True)
    features = np.unique(np.concatenate([_diverging(part(fit.alpha), found.theta) for part, found in pairs]))
    if len(features):
        names = [f"column {j}" if task.names is None else repr(task.names[j]) for j in features[:10]]
        more = f" and {len(features) - 10} more" if len(features) > 10 else ""
        messages.append(
            f"The coefficients of {', '.join(names)}{more} diverge: they separate some rows of one class "
            "perfectly, so their size is arbitrary. Penalise them (alpha above 0), or drop or merge them."
        )
    return messages


def _not_converged(fit: Fit, certificate: Certificate) -> str:
    settings = fit.task.settings
    proven = (
        "no bound on the distance from the optimum was proven"
        if certificate.gap >= 1.0
        else f"the proven gap is {certificate.gap:.1e}, above tol={settings.tol:g}"
    )
    if any(effort.exhausted for effort in fit.efforts):
        remedy = (
            "The classes may not be separable: use loss='hinge', or raise"
            if np.isinf(certificate.objective)
            else "Raise"
        )
        return f"The fit stopped at max_passes={settings.max_passes}, and {proven}. {remedy} max_passes."
    if any(effort.oversized for effort in fit.efforts):
        return (
            f"Under an L1 penalty this loss is solved exactly for at most {LARGEST_ORDER:,} non-zeros, "
            f"and the fit needs more, so {proven}. Raise alpha, or use loss 'huber' or 'squared_hinge'."
        )
    return (
        f"The fit could make no more progress, and {proven}. Rounding is the usual cause: look for columns "
        "with freak values, or far from zero without an intercept. A larger tol accepts this result."
    )


def _diverging(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """The unpenalised features along which the logistic loss has flattened out."""
    features = np.flatnonzero(problem.free[: problem.matrix.n_columns])

    def surest(part: Problem) -> float:
        scores = part.matrix.scores(theta)
        return float(np.ptp(scores, axis=0).max() if part.loss.joint else np.abs(scores).max())

    certain = problem.fold(surest, max)
    if not 0 < len(features) * problem.outputs <= _LARGEST_ORDER or certain < -np.log(_FLATTENED) - 5:
        return features[:0]
    curvatures = [curvature_at(problem, problem.evaluate(at)) for at in (problem.zeros(), theta)]
    columns = np.flatnonzero(np.tile(problem.free, problem.outputs))
    build = coupled_gram if problem.loss.joint else output_grams
    before, after = (build(problem, curvature)[0][np.ix_(columns, columns)] for curvature in curvatures)
    scale = np.where(before.diagonal() > 0.0, before.diagonal(), np.inf) ** -0.5
    sizes, axes = np.linalg.eigh(before * scale * scale[:, None])
    real = sizes > 1e-6 * sizes[-1]
    whitener = axes[:, real] / np.sqrt(sizes[real])
    shares, directions = np.linalg.eigh(whitener.T @ (after * scale * scale[:, None]) @ whitener)
    loadings = np.abs(whitener @ directions[:, shares < _FLATTENED])
    involved = (loadings > 1e-3 * loadings.max(axis=0)).any(axis=1)
    return np.intersect1d(columns[involved] % problem.matrix.width, features)
